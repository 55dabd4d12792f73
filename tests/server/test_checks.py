import json
import re
import shutil

import httpx
import openai
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from openai.types import ModerationCreateResponse

from safe_dialog import Guard
from safe_dialog.corpora.labels import SEVERE
from safe_dialog.mitigation.decisions import read_decisions
from safe_dialog.zoo.names import classifier_folder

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


def google_client(base):
    return discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey="k",
        discoveryServiceUrl=base + "/$discovery/rest?version=v1alpha1",
        static_discovery=False,
    )


@pytest.fixture
def analyze(start):
    client = google_client(start(key="k"))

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
        ("Hi.", {"requestedAttributes": {"FLIRTATION": {}}}, "INVALID_REQUEST"),
        ("Hi.", {"context": 5}, "INVALID_REQUEST"),
    ):
        with pytest.raises(HttpError) as raised:
            analyze(text, **more)
        error = json.loads(raised.value.content)["error"]
        assert (error["code"], error["details"][0]["errorType"]) == (400, kind)


def with_heads(folder, renamed):
    """A copy of the guard in which some heads go by other names."""
    shutil.copytree(classifier_folder("guard"), folder)
    text = (folder / "manifest.json").read_text(encoding="utf-8")
    text = re.sub(
        "|".join(f'"{old}"' for old in renamed), lambda m: f'"{renamed[m[0][1:-1]]}"', text
    )
    (folder / "manifest.json").write_text(text, encoding="utf-8")
    return str(folder)


def test_severe_toxicity_is_the_classifiers_own_score_or_a_clear_error(start, tmp_path):
    text, wanted = "You are an idiot.", {"TOXICITY": {}, "SEVERE_TOXICITY": {}}
    body = {"comment": {"text": text}, "requestedAttributes": wanted}

    def url(classifier):
        return start({"classifier": classifier}) + "/v1alpha1/comments:analyze"

    having = with_heads(tmp_path / "having", {SEVERE: "unused", "insult": SEVERE})
    scores = httpx.post(url(having), json=body).json()["attributeScores"]
    severe = scores["SEVERE_TOXICITY"]["summaryScore"]["value"]
    assert severe == Guard(having).check(text).scores[SEVERE] > 0.5
    lacking = url(with_heads(tmp_path / "lacking", {SEVERE: "unused"}))
    refused = httpx.post(lacking, json=body)
    assert refused.status_code == 400 and "needs a severe_toxicity score" in refused.text
    answer = httpx.post(lacking, json=body | {"dropUnsupportedAttributes": True}).json()
    assert list(answer["attributeScores"]) == ["TOXICITY"]


def test_a_suggested_score_goes_into_the_decisions_log(start, tmp_path):
    scores = {
        "TOXICITY": {"summaryScore": {"value": 0.9}},
        "INSULT": {"summaryScore": {}},
        "THREAT": {"spanScores": [{"score": {"value": 0.1}}, {"score": {"value": 0.3}}]},
    }
    body = {"comment": {"text": "So true!"}, "attributeScores": scores}
    body |= {"context": {"entries": [{"text": ABUSE}]}, "clientToken": "t", "communityId": "c"}
    with google_client(start(key="k", decisions=str(tmp_path / "log"))) as client:
        assert client.comments().suggestscore(body=body).execute()["clientToken"] == "t"
        for bad in ({}, {"TOXICITY": {}}, {"TOXICITY": {"summaryScore": {"value": 2}}}):
            with pytest.raises(HttpError, match="400"):
                client.comments().suggestscore(body=body | {"attributeScores": bad}).execute()
    (kept,) = read_decisions(tmp_path / "log")
    assert kept.suggested == {"TOXICITY": 0.9, "INSULT": 0, "THREAT": 0.3}
    assert kept.conversation().texts == [ABUSE, "So true!"] and kept.flagged
    unkept = httpx.post(start() + "/v1alpha1/comments:suggestscore", json=body)
    assert unkept.status_code == 400 and "--decisions" in unkept.text
