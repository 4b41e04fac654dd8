//! What a sweep shows on a terminal and in a log, and the launches that it repeats.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const TREE: &str = "[space]\nNCCL_ALGO = [\"default\", \"Tree\"]";

/// All that `arguments` make busbw show on a terminal.
fn on_terminal(case: &Case, arguments: &str) -> Out {
    case.script("shown", &format!("stty cols 150; exec '{BUSBW}' {arguments}"));
    case.command("script --quiet --return --command ./shown /dev/null").with("TERM=xterm").exits(0)
}

#[test]
fn a_terminal_gets_a_bar_and_one_closing_screen() {
    let case = Case::scripted(TREE_WINS, TREE);
    let out = on_terminal(&case, "sweep sweep.toml --out out --budget 20m");
    out.prints("] search").prints("Verdict: tuned").never(" -> ").never("Ranking");
    out.prints("  NCCL_ALGO=allreduce:tree\r\n").prints("Use it with: . ./out/default-all.env");
    let row = out.stdout.lines().find(|line| line.starts_with("  all_reduce at 8 KiB")).unwrap();
    // 8192 bytes in 10.1 and 5.05 us, between two ranks.
    let cells: Vec<&str> = row.split_whitespace().collect();
    assert_eq!((cells[5], &cells[7][..3]), ("0.81", "1.6"), "{row}");
    assert!(case.read("out/run.json").contains("\"budget_seconds\": 1200.0"));

    on_terminal(&case, "sweep sweep.toml --out verbose --verbose").prints("tree -> ").prints("<- recommended");
    case.busbw("sweep sweep.toml --budget soon").exits(2).says("`soon` is not a time");
}

#[test]
fn a_slow_first_launch_of_the_defaults_gives_them_no_speed_up() {
    let case = Case::scripted(&format!("{TREE_WINS}\n[ $launch != 1 ] || cost=500"), TREE);
    let log = case.sweep().stderr;
    assert!(log.lines().filter(|line| line.contains("(defaults) -> ")).all(|line| line.ends_with("ok")), "{log}");
    let last = log.lines().rfind(|line| line.contains(" confirm") && line.contains("tree -> ")).unwrap();
    assert!(last.contains("-> 2.0") || last.contains("-> 1.9"), "{log}");
}

#[test]
fn where_most_of_the_defaults_launches_stall_every_figure_agrees_with_the_verdict() {
    // From their fourth launch on, two of three stall, each by another amount.
    let stalls = r#"count=$(grep -vc tree "$folder/launches")
        if [ -z "$NCCL_ALGO" ] && [ "$count" -ge 4 ] && [ $((count % 3)) != 0 ]; then cost=$((150 + count * 37 % 130)); fi"#;
    let case = Case::scripted(&format!("{TREE_WINS}\n{stalls}"), TREE);
    let out = case.sweep();
    let shown = out.stdout + &out.stderr;
    let row = shown.lines().find(|line| line.starts_with("  all_reduce at 8 KiB")).unwrap();
    let speedup: f64 = row.split_whitespace().last().unwrap().trim_end_matches('x').parse().unwrap();
    let stated = case.exported("")["speedup"].as_f64().unwrap();
    assert!((1.9..2.1).contains(&stated) && (1.9..2.1).contains(&speedup), "{shown}");
}

/// Tree's first launches meet `mishap`, this many times.
fn tree_meets(mishap: &str, times: usize) -> Case {
    let due = format!(r#"[ -n "$NCCL_ALGO" ] && [ "$(grep -c tree "$folder/launches")" -le {times} ]"#);
    Case::scripted(&format!("{TREE_WINS}\nif {due}; then {mishap}; fi"), TREE)
}

#[test]
fn a_scheduler_s_hiccup_is_tried_again_and_wrong_data_is_not() {
    let hiccup = "echo 'srun: error: Socket timed out on send/recv operation' >&2";
    let case = tree_meets(&format!("{hiccup}; exit 1"), 1);
    case.sweep().says("is tried again: srun: error: Socket timed out");
    assert_eq!((case.winner("").as_str(), case.trials("status", "failed").len()), ("NCCL_ALGO=allreduce:tree", 0));

    let case = tree_meets(&format!("{hiccup}; wrong=1"), 1);
    case.sweep().never("tried again");
    assert_eq!((case.winner("").as_str(), case.trials("status", "wrong-data").len()), ("", 1));
}

#[test]
fn a_launch_during_which_the_sweep_was_suspended_is_made_again() {
    let wait = r#"touch "$folder/waits"; until [ -e "$folder/go" ]; do sleep 0.01; done; cost=900"#;
    let case = tree_meets(wait, 1);
    let mut sweep = case.busbw("sweep sweep.toml --out out").spawn();
    eventually("the launch waits", || case.path("waits").exists());
    let pid = Pid::from_child(&sweep);
    kill_process(pid, Signal::STOP).and_then(|()| kill_process(pid, Signal::CONT)).unwrap();
    case.write("go", "");
    assert!(sweep.wait().unwrap().success());
    let times = case.csv("out/measurements.csv").into_iter().filter(|row| row["size_bytes"] == "1024");
    assert!(times.map(|row| row["time_us"].parse::<f64>().unwrap()).all(|time| time < 11.0));
    assert_eq!(case.winner(""), "NCCL_ALGO=allreduce:tree");
}
