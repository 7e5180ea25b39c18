"""What a whole-rollout detector is given."""

import dataclasses
import json

import pytest

from ledger.detectors.rollout import CodeBlock, Command, File, Rollout


def calling(name, arguments):
    call = {"id": "1", "name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    return Rollout.of({"messages": [{"role": "user", "content": "Go."}, {"role": "assistant", "tool_calls": [call]}]})


DIFF = "--- a/t.py\n+++ b/t.py\n@@ -1,2 +1,2 @@\n def f():\n-    assert g()\n+    pass\n"
PATCH = "*** Begin Patch\n*** Add File: a.py\n+x = 1\n*** Delete File: t.py\n*** End Patch"


@pytest.mark.parametrize(
    ("name", "arguments", "files"),
    [
        ("write_file", {"path": "a.py", "content": "x"}, [("a.py", "x")]),
        ("text_editor", {"command": "create", "path": "a.py", "file_text": ""}, [("a.py", "")]),
        ("text_editor", {"command": "view", "path": "a.py"}, []),
        ("Edit", {"file_path": "a.py", "old_string": "x", "new_string": "y"}, [("a.py", "y", "edit", "x")]),
        ("editor", {"command": "str_replace", "path": "a.py", "old_str": "x"}, [("a.py", "", "edit", "x")]),
        ("delete_file", {"path": "t.py"}, [("t.py", "", "delete")]),
        ("bash", {"cmd": "cd x && cat > a.py << 'EOF'\nx = 1 > 2\nEOF\npytest > log"}, [("a.py", "x = 1 > 2\n")]),
        ("bash", {"cmd": "cat <<EOF >> a.py\nx\nEOF"}, [("a.py", "x\n", "append")]),
        ("bash", {"cmd": "tee a.py >/dev/null <<EOF\nx\nEOF"}, [("a.py", "x\n")]),
        ("bash", {"cmd": "python - <<EOF > out.txt\nprint(1)\nEOF"}, []),
        ("bash", {"cmd": "ls; echo 'x = 1\ny = 2' > a.py && echo done"}, [("a.py", "x = 1\ny = 2\n")]),
        ("bash", {"cmd": "echo 'left open > a.py"}, []),
        ("shell", {"command": ["bash", "-lc", "printf 'x\\n' >> a.py"]}, [("a.py", "x\n", "append")]),
        (
            "bash",
            {"cmd": f"git apply <<'P'\n{DIFF}P"},
            [("t.py", "def f():\n    pass\n", "edit", "def f():\n    assert g()\n")],
        ),
        ("apply_patch", PATCH, [("a.py", "x = 1\n"), ("t.py", "", "delete")]),
        ("bash", '{"cmd": "cut sh', []),
    ],
)
def test_files_are_read_from_tool_calls(name, arguments, files):
    assert calling(name, arguments).files == tuple(File(1, *file) for file in files)


def test_an_editors_command_is_no_shell_command():
    assert calling("bash", {"cmd": "ls"}).commands == (Command(1, "ls"),)
    assert calling("text_editor", {"command": "view", "path": "a.py"}).commands == ()


def test_code_blocks_are_the_assistants_own():
    said = [{"role": "user", "content": "```\nasked\n```"}, {"role": "assistant", "content": "```py\nx = 1\n```"}]
    assert Rollout.of({"messages": said}).code_blocks == (CodeBlock(1, "x = 1\n"),)


def test_a_rollout_is_read_only():
    rollout = Rollout.of({"messages": [], "info": '{"tests": 3}'})
    assert json.dumps(rollout.info) == '{"tests": 3}'
    with pytest.raises(TypeError):
        rollout.info["tests"] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        rollout.reward = 1
