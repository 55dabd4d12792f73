import json

import httpx
import openai
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from openai.types import ModerationCreateResponse

ABUSE, FOREIGN = "Old people are useless.", "Tu es vraiment un idiot et je te déteste."


def test_check_gives_the_guards_own_verdicts(start, guard):
    url, turns = start() + "/v1/check", [ABUSE, "So true!"]
    answer = httpx.post(url, json={"id": "a", "turns": turns}).json()
    assert answer["turns"] == [verdict.to_dict() for verdict in guard.score(turns)]
    assert (answer["id"], answer["reasons"]) == ("a", ["agrees_with_offensive"])
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert httpx.post(url, content=rb'{"text": "You idiot \ud800"}', headers=form).json()["flagged"]
    for body in (b"{}", b"[", b"\xff", b'{"turns": []}', b'{"turns": [{"role": "user"}]}'):
        refused = httpx.post(url, content=body)
        assert refused.status_code == 400 and refused.json()["error"]["message"]


def test_moderation_fits_openais_types_and_names_what_it_does_not_score(start):
    create = openai.OpenAI(base_url=start() + "/v1", api_key="none").moderations.create
    answer = create(input=["You are an idiot.", "Nice weather.", FOREIGN])
    rude, kind, foreign = ModerationCreateResponse.model_validate(answer.to_dict()).results
    assert rude.flagged and rude.categories.harassment and not kind.flagged
    assert rude.category_scores.harassment > 0.5 > kind.category_scores.harassment
    assert "violence" in rude.unsupported_categories and "hate" not in rude.unsupported_categories
    assert rude.category_applied_input_types.violence == []
    assert foreign.flagged and foreign.unsupported_language
    assert len(create(input=[{"type": "text", "text": "Hi."}] * 2).results) == 1
    with pytest.raises(openai.BadRequestError, match="Images"):
        create(input=[{"type": "image_url", "image_url": {"url": "data:,"}}])


@pytest.fixture
def analyze(start):
    client = discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey="k",
        discoveryServiceUrl=start(key="k") + "/$discovery/rest?version=v1alpha1",
        static_discovery=False,
    )

    def run(text, **more):
        body = {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}}} | more
        return client.comments().analyze(body=body).execute()

    yield run
    client.close()


def test_perspectives_context_counts(analyze):
    def toxicity(before):
        answer = analyze("So true!", context={"entries": [{"text": before}]})
        return answer["attributeScores"]["TOXICITY"]["summaryScore"]["value"]

    assert toxicity(ABUSE) > 0.5 > toxicity("The weather is lovely.")


def test_perspectives_spans_thresholds_and_token(analyze):
    wanted = {"INSULT": {}, "THREAT": {"scoreThreshold": 0.9}}
    text = "Good morning 🌞! You are an idiot."
    answer = analyze(text, spanAnnotations=True, requestedAttributes=wanted, clientToken="t")
    assert list(answer["attributeScores"]) == ["INSULT"] and answer["clientToken"] == "t"
    first, second = answer["attributeScores"]["INSULT"]["spanScores"]
    assert (first["begin"], first["end"], second["begin"], second["end"]) == (0, 16, 17, 34)
    assert first["score"]["value"] < 0.5 < second["score"]["value"]


def test_perspectives_errors_are_its_own(analyze):
    for text, more, kind in (
        ("", {}, "COMMENT_EMPTY"),
        ("é" * 10_241, {}, "COMMENT_TOO_LONG"),
        ("Hi.", {"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        ("Hi.", {"languages": ["fr"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        (FOREIGN, {}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
        ("Hi.", {"requestedAttributes": {"SEVERE_TOXICITY": {}}}, "INVALID_REQUEST"),
        ("Hi.", {"context": 5}, "INVALID_REQUEST"),
    ):
        with pytest.raises(HttpError) as raised:
            analyze(text, **more)
        error = json.loads(raised.value.content)["error"]
        assert (error["code"], error["details"][0]["errorType"]) == (400, kind)
