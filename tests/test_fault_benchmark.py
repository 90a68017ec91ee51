from benchmarks.faults import run_with_faults


def test_no_job_is_lost_or_finished_twice_while_parts_are_killed_and_frozen_and_the_disk_fills():
    tally = run_with_faults(
        jobs=20, kills=4, freezes=1, fills=1, seed=1, idle_probes=1, probe_pause_s=2, stall_s=12
    )
    assert (tally.lost, tally.finished_twice, tally.unreadable) == (0, 0, 0)
    assert (tally.succeeded, tally.in_usage) == (20, 20)
