"""Flags in any order, and reasons where there is no result."""

import json

import test_cli

import workbench as wb

command = test_cli.command


def test_flags_may_come_before_the_op(command):
    usual = command("tasks dense --data 4x32 --weight 8x32 --target avx2 --json")
    assert usual[0] == 0
    assert command("tasks --target avx2 --json dense --data 4x32 --weight 8x32") == usual
    assert command("tasks --json --data 4x32 --target=avx2 dense --weight 8x32") == usual
    assert command("tasks --target avx2")[0] == 2


def test_a_log_whose_records_all_failed_says_why(command, finished, tmp_path):
    records = [json.loads(line) for line in finished.log.read_text().splitlines()[:3]]
    for record, error in zip(records, (2, 2, 7), strict=True):
        record["result"][:2] = [1e9], error
    log = tmp_path / "failed.log"
    log.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    commonest, rarer = command(f"log {log}")[1].partition("Every record failed:\n")[2].splitlines()
    expected = [trial.reason for trial in wb.open(log).trials]
    assert commonest.startswith("  2 × ")
    assert expected[0] in commonest
    assert expected[2] in rarer
