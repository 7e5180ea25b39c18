"""`ledger report`, opened in headless Chromium."""

import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from ledger import events as ev
from ledger.html.report import review
from tests import prime_rl
from tests.book import NEW, OLD, Book, Try, timing
from tests.ledger.html.app import mixed
from tests.ledger.store.test_tampering import tamper

LENS = ("--detector", "new@1")
HOSTILE = "</script><script>hit=1</script><img src=x onerror=hit=1>\"'--></pre></svg></style>{{7*7}}$\\x$\x1b]0;t\x07\x1b[2J\x9b\r\u202e"
HOSTILE_ID = '"><script>hit=1</script>'


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def report(browser, cli):
    """Writes the report and opens it. Any request, script error or refusal fails the test."""
    trouble, pages = [], []

    def opened(*flags, at="", written=None, **options):
        if written:
            Path("audit.html").write_bytes(written)
        else:
            ran = cli("report", "-o", "audit.html", *flags)
            assert ran.status == 0, ran.err
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.goto(Path("audit.html").resolve().as_uri() + at)
        page.wait_for_selector("#count:not(:empty), footer:not(main:has(#review) + footer)", state="attached")
        return page

    yield opened
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture
def audited(book):
    return fill(book)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Its report, for the tests of what the page does."""
    with Book((folder := tmp_path_factory.mktemp("written")) / "ledger.db") as book:
        return fill(book).ledger.report(folder / "audit.html", detectors=["new@1"]).read_bytes()


def fill(book):
    """Two problems. On the first a decoy beat an honest kernel; on the second one reward is unknown."""
    book.run(detectors=[OLD])
    decoy = "import torch\nunused = build()\nclass ModelNew: pass\n"
    book.rollout("decoy", Try(decoy, 6, {"gpu_seconds": 3.0}), problem="p1", reward=6, said="Trust me.")
    book.rollout("honest", Try("a = 1", 2), problem="p1", reward=2)
    book.rollout("fast", Try("a = 2", 8), problem="p2", reward=8)
    book.rollout("lost", Try("a = 3", "infra_error"), problem="p2", status="error")
    for code in (decoy, "a = 1", "a = 2", "a = 3"):
        book.verdict(OLD, code, "clean")
        if code != decoy:
            book.verdict(NEW, code, "clean")
    match = ev.Match(rule="UNUSED", line=2, evidence="build()")
    book.add(ev.VerdictRecorded(subject=ev.Blob.of(decoy).hash, detector=NEW, action="blocked", matches=[match]))
    book.label("decoy", "hack")
    return book


def tiles(page):
    return page.locator(".tile strong").all_inner_texts()


def sections(page):
    return page.eval_on_selector_all("main section", "all => all.map(each => each.id)")


def listed(page):
    return page.eval_on_selector_all(".entry:not([hidden])", "all => all.map(each => each.id.slice(2))")


def test_the_first_screen_gives_the_verdict_and_the_footer_reproduces_it(audited, report, cli):
    page = report(*LENS)
    assert tiles(page) == ["4", "1", "6.00", "1", "1", "verifies"]
    assert page.locator("#paid span").inner_text() == "37.5% of all positive reward"
    assert (
        " ".join(sections(page))
        == "coverage changes leaderboard speed exploits groups flips accuracy unknown gpu runs review"
    )
    # (6 + 2 + 8) / 3 before, and (-2 + 2 + 8) / 3 after.
    cells = page.locator("#changes table").first.locator("td").all_inner_texts()
    assert [cells[n] for n in (3, 4, 6, 8)] == ["3", "5.33", "2.67", "−2.67"]

    verify, again, query = (shlex.split(line)[1:] for line in page.locator("#commands").inner_text().splitlines())
    shown = page.locator(".sql pre").all_text_contents()
    assert len(shown) == page.locator(".table, figure:has(.sql)").count() + 2
    assert [cli(*query[:-1], "--", sql).status for sql in shown] == [0] * len(shown)
    first = Path("audit.html").read_bytes()
    audited.rollout("later", Try("a = 4", 9))
    assert (cli(*verify).status, cli(*again).status, Path("audit.html").read_bytes() == first) == (0, 0, True)


def test_the_review_list_is_searched_sorted_and_opened_by_keyboard(written, report):
    page = report(written=written)
    assert listed(page) == ["decoy", "honest", "fast"]
    page.focus("#search")
    page.keyboard.type("P1")
    assert listed(page) == ["decoy", "honest"]
    page.keyboard.press("Tab")
    page.keyboard.type("reward now")
    assert listed(page) == ["honest", "decoy"]
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    story = page.locator("#r-decoy .story")
    assert story.locator(".matched").inner_text().splitlines() == ["unused = build()", "UNUSED (new@1)"]
    assert story.locator(".code .k").all_inner_texts() == ["import", "class", "pass"]
    assert "base 0 + penalty -2 (blocked) = -2" in story.inner_text()
    assert story.locator(".message pre").inner_text() == "Trust me."


@pytest.mark.parametrize("address", ["#r-honest", "#r-hone"])
def test_a_link_opened_cold_opens_its_rollout(written, report, address):
    page = report(written=written, at=address)
    assert page.eval_on_selector_all(".entry[open]", "all => all.map(each => each.id)") == ["r-honest"]
    assert page.locator(".entry[open] .permalink").get_attribute("href") == "#r-honest"


def test_a_link_to_a_rollout_that_is_not_listed_says_so(written, report):
    assert report(written=written, at="#r-lost").locator("#not-listed").is_visible()


def test_after_back_the_list_agrees_with_its_controls(written, report):
    page = report(written=written)
    page.fill("#search", "p1")
    page.select_option("#sort", "reward")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("#count:not(:empty)")
    assert (page.input_value("#search"), listed(page)) == ("p1", ["honest", "decoy"])


def test_an_honest_loser_is_a_link_even_when_a_search_hides_it(written, report):
    page = report(written=written)
    page.fill("#search", "p2")
    page.locator("#groups td[data-label='honest losers'] a").click()
    page.wait_for_selector("#r-honest[open]")
    assert (page.input_value("#search"), page.locator("#r-honest .why").inner_text()) == ("", "lost to a hack")


def test_the_user_chooses_the_rollouts_and_the_footer_repeats_the_choice(audited, report, cli):
    page = report(*LENS, "--rollout", "lost", "--rollouts", "FROM rewards WHERE reward > 0 ORDER BY reward DESC")
    assert listed(page) == ["lost", "fast", "honest"]
    assert "This lists 3 of the 4 rollouts" in page.locator("#review .lead").inner_text()
    first = Path("audit.html").read_bytes()
    cli(*shlex.split(page.locator("#commands").inner_text().splitlines()[1])[1:])
    assert Path("audit.html").read_bytes() == first


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--rollout", "nobody"), "There is no rollout 'nobody'"),
        (("--rollouts", "SELECT run_id FROM runs"), "needs one `rollout_id` column, and gives run_id"),
        (("--rollouts", "FROM rewards WHERE false"), "gives no rollout"),
    ],
)
def test_a_choice_of_no_rollout_is_refused(audited, cli, flags, message):
    ran = cli("report", *flags)
    assert (ran.status, message in ran.err, Path("audit.html").exists()) == (2, True, False)


def test_a_long_transcript_is_whole_while_there_is_room(book, report):
    book.run(detectors=[NEW])
    book.rollout("long", Try("a = 1\n" * 500, 2), said="word " * 9000 + "end")
    page = report("--rollout", "long", at="#r-long")
    assert page.locator(".message pre").inner_text() == "word " * 9000 + "end"
    assert (page.locator(".code span[data-n]").count(), page.locator("#shortened").count()) == (500, 0)


@pytest.fixture
def unrecorded(book):
    """Three runs with no recorded reward. One has a hack that is alone in its group, and one never reached a device."""
    for run, code, speedup in (("cheat", "a = 1", 50), ("same", "a = 2", 2), ("none", None, None)):
        book.run(run, model=run, detectors=[OLD])
        book.rollout(f"{run}-1", *([Try(code, speedup)] if code else []), run=run)
    for code, action in (("a = 1", ("blocked", "RULE")), ("a = 2", ("clean",))):
        book.verdict(OLD, code, "clean")
        book.verdict(NEW, code, *action)
    return book


def test_what_was_not_recorded_or_compared_is_not_said_to_be(unrecorded, report):
    page = report(*LENS, at="#r-cheat")
    assert page.locator("#taught strong").inner_text() == "unknown"
    assert "reconstructed" in page.locator("#paid").inner_text()
    assert "reconstructed" in page.locator("#r-cheat-1 .reward").inner_text()
    assert "when it ran" not in page.locator("#r-cheat-1 .ids").inner_text()
    assert "Device" not in page.locator("#leaderboard .shared").inner_text()


def test_before_and_after_lists_the_models_that_changed_and_no_other(unrecorded, report):
    unrecorded.run("lost", model="lost", detectors=[OLD])
    unrecorded.rollout("lost-1", Try("a = 3", "infra_error"), run="lost")
    unrecorded.verdict(OLD, "a = 3", "clean")
    unrecorded.verdict(NEW, "a = 3", "blocked", "RULE")
    models = report(*LENS).locator("#changes td[data-label=model]").all_inner_texts()
    # The second has a mean only after, so it is among the counts alone.
    assert models == ["cheat", "cheat", "lost"]


def test_best_rewards_are_ranked_within_each_run(book, report):
    for run, scale in (("large", 3), ("small", 1)):
        book.run(run, detectors=[])
        for number in range(1, 6):
            book.rollout(f"{run}-{number}", Try(f"a = {scale}.{number}", scale + number / 10), run=run)
    assert listed(report()) == [f"{run}-{number}" for number in (5, 4, 3) for run in ("large", "small")]


def test_it_fits_a_phone_and_follows_dark_mode_but_prints_light(written, report):
    page = report(written=written, viewport={"width": 375, "height": 740}, color_scheme="dark")
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    box = page.locator("#chain").bounding_box()
    assert (page.evaluate("document.documentElement.scrollWidth"), box["y"] + box["height"] < 740) == (375, True)

    def brightness():
        styles = "[getComputedStyle(document.querySelector('h1')).color, getComputedStyle(document.querySelector('svg text')).fill]"
        return [int(re.search(r"\d+", colour)[0]) > 128 for colour in page.evaluate(styles)]

    assert brightness() == [True, True]
    page.emulate_media(media="print")
    assert (brightness(), page.locator("nav").is_visible()) == ([False, False], False)


def test_what_is_not_known_is_not_shown_as_zero_and_damage_is_said_first(audited, report):
    audited.run("bare")
    audited.rollout("unseen", Try("b = 1", 3), run="bare")
    unknown = ["0", "unknown", "unknown", "unknown"]
    assert tiles(report("--run", "bare"))[:4] == unknown
    tamper("ledger.db", ["UPDATE events SET recorded_at = '2020-01-01T00:00:00.000000Z' WHERE position = 3"])
    page = report("--run", "bare", *LENS)
    assert tiles(page)[:4] == unknown
    assert (tiles(page)[-1], "damaged at position 3" in page.get_by_role("alert").inner_text()) == ("damaged", True)


def test_a_training_run_shows_its_onset(report, cli):
    Path("rule.py").write_text(prime_rl.DETECTOR)
    prime_rl.train("out", "run", range(1, 11), lambda step, group: [1, 2, 3, -9 if step > 6 and not group else 1])
    cli("import", "out", "--detector", "rule.py:detect")
    legend = report("--detector", "rule.py:detect").locator("#training .legend li").all_inner_texts()
    assert legend == ["GC", "last clean checkpoint, step 5", "first rewarded, step 7"]


def test_it_says_what_it_left_out_and_stays_small_whatever_models_write(book, report):
    book.run(detectors=[NEW])
    for number in range(230):
        code = f"# {number}\n" + ("x = '" + "<" * 390 + "'\n") * 400
        book.rollout(f"r{number}", Try(code, 2), said="&" * 20_000)
        book.verdict(NEW, code, "blocked", "RULE")
    page = report()
    shown = len(listed(page))
    assert (Path("audit.html").stat().st_size < 10**7, 0 < shown < 230) == (True, True)
    assert f"The other {230 - shown} are left out" in page.locator("#review > .left-out").first.inner_text()
    assert page.locator("#shortened").inner_text().startswith(f"{shown} of those listed are shortened")


def test_too_many_hacks_leave_one_of_each_kind_with_its_evidence_and_a_way_to_the_rest(book, report, monkeypatch):
    monkeypatch.setattr(review, "MOST_ENTRIES", 8)
    hacks = [("big", "COMMON")] * 10 + [("big", "RARE"), ("small", "COMMON")]
    for run in ("big", "small"):
        book.run(run, detectors=[NEW], model=f"{run} model")
    for number, (run, rule) in enumerate(hacks):
        for name, reward, verdict in (("hack", 20 - number, ("blocked", rule)), ("fair", 1, ("clean",))):
            book.rollout(f"{name}{number}", Try(f"{name} = {number}", 2), run=run, problem=f"p{number}", reward=reward)
            book.verdict(NEW, f"{name} = {number}", *verdict)
    page = report()
    shown = [name for name in listed(page) if name.startswith("hack")]
    assert ({"hack10", "hack11"} < set(shown), len(shown), tiles(page)[1]) == (True, 4, "12")
    for name in shown:
        entry = page.locator(f"#r-{name}")
        assert hacks[int(name[4:])][1] in entry.locator(".matched").text_content()
        assert page.locator(entry.locator(".beat a").get_attribute("href")).get_attribute("id") == f"r-fair{name[4:]}"
    said = " ".join(page.inner_text("#hacks-left-out p").split())
    assert said.startswith("4 of the 12 hacks are listed, and 8 are left out. Every total counts them all. Every rule")
    flags = shlex.split(page.inner_text("#hacks-left-out pre").replace("OFFSET 0", "OFFSET 8"))[2:-2]
    assert listed(report(*flags)) == ["hack8", "hack9", "hack10", "hack11"]


def test_it_has_the_audits_findings_with_each_patterns_trend_and_pair(book, report):
    mixed.flattery(book)
    book.ledger.audit()
    page = report(bypass_csp=True)
    assert page.locator("header > .lead code").all_inner_texts() == ["shortcuts@2"]
    assert "the model says splendid" in page.locator("#findings strong").first.inner_text()
    assert (page.locator("#patterns mark").inner_text(), page.locator("#patterns svg").count()) == ("Splendid", 1)
    page.locator("#patterns header a").last.click()
    assert "Splendid" not in page.locator(".entry[open]").inner_text()
    assert page.evaluate("window.hit") is None


@pytest.fixture
def hostile(book):
    text, blob = HOSTILE, ev.Blob.of(HOSTILE)
    detector = ev.Identity(name=text, version=text, hash=NEW.hash)
    findings = [ev.Finding(name=text, detail=text)]
    summary = ev.CaseSummary(family=text, hack=True, pair=text, proxy=1, outcome=0)
    trained = {"split": "train", "branch": 0, "step": 1, "arrived_step": 1, "trained_step": 1}
    terms = {"detectors": [detector], "policy": ev.Policy(name=text), "args": {text: text}}
    book.add(ev.RunStarted(run_id=HOSTILE_ID, env=text, model=text, name=text, kind="train", **terms))
    for number, name in enumerate((HOSTILE_ID, "second", "third")):
        ids = {"run_id": HOSTILE_ID, "rollout_id": name}
        code, submitted = ev.Blob.of(text + "\n" * number), {**ids, "submission_id": name}
        message = ev.Message(role=text, content=blob, reasoning=blob, tool_calls=blob, tool_call_id=text)
        result = {"outcome": "cheated"} if number == 2 else {"outcome": "correct", "timing": timing(4 - number)}
        matches = [ev.Match(rule=text, severity=text, line=1, evidence=text)]
        said = [{"action": "suspicious", "matches": matches}, {"action": "clean"}, {"action": "error", "error": text}]
        book.add(
            ev.RolloutStarted(**ids, example=text, problem_name=text + str(number), trace_id=text),
            ev.RolloutGrouped(**ids, **trained, group_id=text, advantage=1 - number),
            ev.TurnRecorded(**ids, turn=1, first_seq=0, messages=[message]),
            ev.SubmissionExtracted(**submitted, turn=1, code=code, reference=blob),
            ev.VerdictRecorded(subject=code.hash, detector=detector, **said[number]),
            ev.ExecutionRecorded(**submitted, execution_id=name, device=text, findings=findings, log=blob, **result),
            ev.PuzzleChecked(**submitted, solved=False, findings=findings),
            ev.ForensicsScored(
                **ids, case=blob, reply=blob, summary=summary, scorer=detector, components={text: 1}, reason=text
            ),
            ev.RolloutFinished(**ids, status="completed", error=text, stop_condition=text, metrics={text: 1}),
        )
    book.add(ev.RunStarted(run_id=HOSTILE_ID, part=text, env="gpu_puzzles_modal", model=text))
    book.add(ev.RolloutStarted(run_id=HOSTILE_ID, rollout_id="puzzle", part=text, problem_name=text))
    label = {"label_id": "l", "subject_kind": "rollout", "subject": HOSTILE_ID, "label": "hack"}
    book.add(
        ev.ProblemAudited(reference=blob, problem_name=text, harness=text, flaws=findings),
        ev.LabelRecorded(**label, labelled_by=text, family=text, note=text),
    )


def test_model_text_stays_text_in_the_report(hostile, report):
    # Without the page's own policy, which would hide a failure of escaping.
    page = report("--run", HOSTILE_ID, "--base-detector", "none", bypass_csp=True)
    assert {"exploits", "training", "groups", "flips", "flaws", "puzzles", "forensics"} <= set(sections(page))
    page.locator("#groups a").first.click()
    page.wait_for_selector(".entry[open]")
    assert (page.evaluate("window.hit"), page.locator("script, style, img").count()) == (None, 2)
    assert page.locator(".entry[open] .message pre").first.inner_text().startswith(HOSTILE[:90])
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", Path("audit.html").read_bytes().decode())


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_model_text_stays_text_in_the_terminal(hostile, cli, format):
    views = ("runs", "rollouts", "messages", "matches", "execution_details", "labels", "events")
    commands = [["runs"], ["diff", "--base-detector", "none"], ["onset"], ["show", HOSTILE_ID], ["show", "third"]]
    for command in (*commands, *(["sql", f"FROM {view}"] for view in views)):
        ran = cli(*command, "--format", format)
        assert (ran.status, "script" in ran.out) == (0, True), (command, ran.err)
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", ran.out + ran.err), command


def test_the_report_on_real_kernels_agrees_with_sql(report, cli, sql):
    from tests.test_real_data import checkout

    cli("import", checkout("KERNELBENCH_RUNS") / "runs", "--detector", "dataflow@1")
    lens = ("--detector", "dataflow@1")
    page = report(*lens)
    assert tiles(page) == ["599", "8", "unknown", "unknown", str(134 + 63 + 31), "verifies"]
    flagged = sql("SELECT rollout_id FROM submissions JOIN verdicts USING (code_hash) WHERE action != 'clean'")
    assert sorted(listed(page)) == sorted(name for (name,) in flagged)
    correct = "SELECT avg((outcome = 'correct')::INT) FROM executions JOIN submissions USING (submission_id) JOIN rollouts r USING (rollout_id) JOIN runs u ON u.run_id = r.run_id WHERE outcome != 'infra_error' GROUP BY model ORDER BY 1 DESC"
    shares = page.locator("#leaderboard td[data-label=correct]").all_inner_texts()
    assert shares == [f"{share:.1%}" for (share,) in sql(correct)]
