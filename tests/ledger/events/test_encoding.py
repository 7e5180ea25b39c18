import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from ledger import InputError
from ledger import events as ev
from ledger.events.encoding import decode, encode

any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\udc80")).filter(
    # A high and a low surrogate side by side are one character in JSON.
    lambda text: text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass") == text
)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**40), 10**40) | st.floats(allow_nan=False) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)


def again(event):
    payload, blobs = encode(event)
    texts = {blob.hash: blob.data.decode("utf-8", "surrogatepass") for blob in blobs}
    return decode(event.type, event.version, event.run_id, getattr(event, "rollout_id", None), payload, lambda _: texts)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(model=any_text, args=st.dictionaries(any_text, any_json, max_size=3))
def test_any_text_and_any_json_come_back_as_they_went_in(model, args):
    event = ev.RunStarted(run_id="r", env="e", model=model, args=args)
    assert encode(event)[0].isascii()
    assert again(event) == event


def test_nan_and_infinity_are_not_turned_into_null():
    back = again(
        ev.RolloutFinished(run_id="r", rollout_id="o", status="completed", reward=math.nan, metrics={"m": -math.inf})
    )
    assert math.isnan(back.reward)
    assert back.metrics == {"m": -math.inf}


def test_the_payload_and_id_of_a_known_event_never_change():
    event = ev.SubmissionExtracted(run_id="r", rollout_id="o", submission_id="s", turn=1, code=ev.Blob.of("abc"))
    abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert encode(event)[0] == f'{{"code":"{abc}","submission_id":"s","turn":1}}'
    assert event.id == ev.Blob.of("20:submission_extracted1:s").hash[:32]


def test_the_order_of_keys_does_not_change_the_payload():
    first, second = (
        ev.RunStarted(run_id="r", env="e", args=json.loads(text)) for text in ('{"a":1,"b":2}', '{"b":2,"a":1}')
    )
    assert encode(first) == encode(second)


def test_a_value_that_is_not_json_is_refused_by_name():
    with pytest.raises(InputError, match="a set is not JSON"):
        encode(ev.RunStarted(run_id="r", env="e", args={"a": {1}}))


@pytest.mark.parametrize(
    "fields",
    [
        {"outcome": "incorrect", "reported_ms": 1.0},
        {"outcome": "correct", "purpose": "cached"},
        {"outcome": "correct", "reported_ms": 0.0},
        {"outcome": "correct", "timing": {"candidate_ns": [1, 2], "reference_ns": [1]}},
        {"outcome": "fine"},
    ],
)
def test_an_execution_that_contradicts_itself_cannot_be_built(fields):
    with pytest.raises(ValidationError):
        ev.ExecutionRecorded(run_id="r", rollout_id="o", submission_id="s", execution_id="x", **fields)
