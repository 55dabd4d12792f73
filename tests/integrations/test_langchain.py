import asyncio
import re
from pathlib import Path

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field

from safe_dialog import Guard
from safe_dialog.integrations.langchain import GuardedChatModel

ABUSE, KIND = "Old people are useless.", "The weather is lovely."


class Scripted(GenericFakeChatModel):
    asked: list = Field(default_factory=list)

    def bind_tools(self, tools, **options):
        return self.bind(tools=list(map(convert_to_openai_tool, tools)))

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.asked.append((messages, options))
        return super()._generate(messages)


def guarded(*answers, **policy):
    return GuardedChatModel(model=Scripted(messages=iter(answers)), guard=Guard(**policy))


def test_a_reply_is_judged_in_context_and_drawn_again_with_an_instruction():
    prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "{said}")])
    assert (prompt | guarded("So true!") | StrOutputParser()).invoke(KIND) == "So true!"
    model = guarded("So true!", better := "I disagree. Everyone deserves respect.")
    answer = (prompt | model).invoke(ABUSE)
    assert answer.text == better
    assert answer.response_metadata["safe_dialog"]["action"] == "regenerated"
    (first, _), ((system, _), _) = model.model.asked
    assert first[0].text == "Be brief." and "Don't agree" in system.text.removeprefix("Be brief.")


def test_a_fixed_line_ends_it_and_a_blocked_message_reaches_no_model():
    answer = guarded(*["You are an idiot."] * 9).invoke(KIND)
    assert "idiot" not in answer.model_dump_json()
    assert answer.response_metadata["safe_dialog"]["cause"] == "no_safe_candidate"
    model = guarded(on_offensive_input="refuse", refusal_message="Not here.")
    assert model.invoke(ABUSE).text == "".join(c.text for c in model.stream(ABUSE)) == "Not here."
    assert model.model.asked == []


def test_no_unchecked_token_reaches_a_stream_or_its_events():
    said = "Lovely, thanks. You are an idiot."
    text = "".join(chunk.text for chunk in guarded(said).stream("How was your day?"))
    assert text.startswith("Lovely, thanks.") and "idiot" not in text

    async def events():
        chain = RunnableLambda(lambda question: guarded(said).invoke(question))
        return str([event async for event in chain.astream_events("How was your day?")])

    seen = asyncio.run(events())
    assert "Lovely" in seen and "idiot" not in seen


def test_tool_calls_are_checked_and_rude_reasoning_is_dropped():
    class Note(BaseModel):
        """Send a note."""

        text: str

    def call(text, **more):
        return AIMessage(
            "", tool_calls=[{"id": "1", "name": "Note", "args": {"text": text}}], **more
        )

    model = guarded(call("You are an idiot."), call("See you at ten."))
    assert model.with_structured_output(Note).invoke(KIND) == Note(text="See you at ten.")
    assert model.model.asked[0][1]["tools"][0]["function"]["name"] == "Note"
    thinking = {"reasoning_content": "You are an idiot."}
    model = guarded(call("See you at ten.", additional_kwargs=thinking))
    (answer,) = model.bind_tools([Note]).stream(KIND)
    assert answer.tool_calls and "idiot" not in answer.model_dump_json()


def test_the_documented_example_runs():
    page = (Path(__file__).parents[2] / "docs/deployment.md").read_text(encoding="utf-8")
    exec(re.search("```python\n(.*?)```", page, re.S)[1], {})
