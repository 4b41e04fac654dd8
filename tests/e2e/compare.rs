//! Two results folders, held against each other.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::import::samples::*;
use crate::support::*;

fn folders(old: &str, new: &str) -> Case {
    let case = Case::new();
    for (name, text) in [("old", old), ("new", new)] {
        case.write("input", text).busbw(&format!("import input --out {name}")).exits(0);
    }
    case
}

/// Each launch, and each size in it, is off by up to `noise`.
fn noisy(random: &mut ChaCha8Rng, repeats: usize, noise: f64, cost: impl Fn(usize) -> f64) -> String {
    let mut text = TABLE_HEADER.to_string();
    for repeat in 0..repeats {
        let mut off = || 1.0 + noise * (random.random::<f64>() - random.random::<f64>());
        let (launch, own) = (off(), SIZES.map(|_| off()));
        text += &table_rows("", repeat, |size| cost(size) * launch * own[SIZES.binary_search(&size).unwrap()]);
    }
    text
}

#[test]
fn the_status_is_1_only_for_a_slowdown_past_the_threshold() {
    let case = folders(&log(1.0), &log(1.2));
    let out = case.busbw("compare old new").exits(1);
    out.prints("4 MiB       4106.00       4927.20     +20.0%").prints("REGRESSION").prints("Neither side has repeats");
    case.busbw("compare old new --threshold 0.25").exits(0).prints("slower").prints("No regression past 25%");
    case.busbw("compare new old").exits(0).prints("faster");
    case.busbw("compare old old").exits(0).prints("within the noise").never("Differs");
    case.busbw("compare old new --threshold -1").exits(2);
    case.busbw("compare old absent").exits(2).says("not a results folder");
    let json: serde_json::Value =
        serde_json::from_str(&case.busbw("compare old new --format json").exits(1).stdout).unwrap();
    let row = &json["sections"][0]["rows"][0];
    assert!(json["regressed"] == true && row["size_bytes"] == 1024 && row["judgement"] == "regression");
}

#[test]
fn noise_is_no_regression_and_does_not_hide_a_real_one() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for repeats in [2, 3, 3, 5, 5, 8] {
        let [old, same] = [(); 2].map(|()| noisy(&mut random, repeats, 0.15, |_| 1.0));
        folders(&old, &same).busbw("compare old new").exits(0);
        let [old, slow] =
            [1.0, 1.2].map(|cost| noisy(&mut random, repeats, 0.02, |size| if size == 1 << 14 { cost } else { 1.0 }));
        folders(&old, &slow).busbw("compare old new").exits(1).prints("At worst, all_reduce at 16 KiB");
    }
}

#[test]
fn a_stalled_launch_or_a_lone_hiccup_accuses_nobody() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let old = noisy(&mut random, 2, 0.01, |_| 1.0);
    let new = noisy(&mut random, 1, 0.01, |_| 1.0) + &table_rows("", 9, |_| 40.0);
    folders(&old, &new).busbw("compare old new").exits(0).prints("Left out of the new folder: 1 trial");
    let hiccup = log(1.0).replacen("11.00", "15.00", 1);
    let out = folders(&log(1.0), &hiccup).busbw("compare old new").exits(0);
    let marked = out.stdout.lines().filter(|line| line.ends_with(" (in doubt)")).count();
    out.prints("could explain it (in doubt)").prints(&format!("In doubt: {marked} row"));
    folders(&log(1.0), &hiccup.replace("11.00", "15.00")).busbw("compare old new").exits(1);
}

#[test]
fn what_differs_besides_the_times_is_noted() {
    let new = format!("NCCL_IB_HCA=mlx5\n{}{}{FOOTER}", header(2), rows(1.0)).replace("22707", "22902");
    let out =
        folders(&log(1.0), &new.replace("  1024  256", "#").replace("float", "half")).busbw("compare old new").exits(0);
    out.prints("library: was NCCL 2.27.7, is now NCCL 2.29.2").prints("rank count: was 4, is now 2");
    out.prints("are now NCCL_IB_HCA=mlx5")
        .prints("is now of half")
        .prints("Only in the old folder: all_reduce at 1 KiB");
    let other = log(1.0).replace("all_reduce", "reduce");
    folders(&log(1.0), &other).busbw("compare old new").exits(2).says("no measurement in common");
}

#[test]
fn a_run_that_measured_less_is_said_first_and_fails_a_strict_comparison() {
    let died = header(4) + rows(1.0).split_inclusive('\n').next().unwrap();
    let two_collectives = log(1.0) + &log(1.0).replace("all_reduce", "reduce");
    let on_two_ranks = header(2) + &rows(1.0) + FOOTER;
    for (old, new, mismatch) in [
        (log(1.0), died, "no times for all_reduce at 3 sizes from 16 KiB to 4 MiB"),
        (two_collectives.clone(), log(1.0), "the new folder has no times for reduce."),
        (log(1.0), on_two_ranks.clone(), "ran on 4 ranks of 2 nodes, and the new one on 2 ranks of 1 node"),
        (log(1.0) + &on_two_ranks, log(1.0), "no topology like 1x2"),
        (log(1.0), log(1.0).replace("float", "half"), "was of float (sum), is now of half (sum)"),
    ] {
        let case = folders(&old, &new);
        let out = case.busbw("compare old new").exits(0);
        assert!(out.stdout.lines().nth(1).unwrap().contains(mismatch), "{}", out.stdout);
        out.prints("The comparison is incomplete").never("No regression");
        let json = case.busbw("compare old new --strict --format json").exits(1).stdout;
        let json: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert!(json["regressed"] == false && json["mismatches"][0].as_str().unwrap().contains(mismatch));
    }
    folders(&log(1.0), &two_collectives).busbw("compare old new --strict").exits(0).prints("No regression past 5%");
}

#[test]
fn wrong_data_or_a_collective_that_now_fails_is_a_problem() {
    folders(&log(1.0), &log(1.0).replace("0 OK", "1 FAILED")).busbw("compare old new").exits(1).prints("wrong data");
    let [worked, crashed] =
        [log(1.0), header(4) + "n: Test NCCL failure\n"].map(|text| text.replace("all_reduce", "reduce"));
    folders(&(log(1.0) + &worked), &(log(1.0) + &crashed)).busbw("compare old new").exits(1).prints("a launch failed");
}

#[test]
fn topologies_and_settings_find_their_counterparts() {
    let tree = |cost: f64| format!("NCCL_ALGO=Tree\n{}", log(cost));
    let case = folders(&(header(2) + &rows(3.0) + FOOTER + &log(1.0) + &tree(0.5)), &tree(0.7));
    let out = case.busbw("compare old new").exits(1);
    out.prints("Old: 1 launch of NCCL_ALGO=Tree on 2x2").prints("no counterpart, in the old folder: 1x2");
    out.prints("only one folder has on 2x2: (defaults)");
}

#[test]
fn sweeps_are_compared_by_their_defaults_and_their_recommendation() {
    let case = Case::scripted(TREE_WINS, "[space]\nNCCL_ALGO = [\"default\", \"Ring\", \"Tree\"]");
    case.busbw("sweep sweep.toml --out old").exits(0);
    case.write("behaviour.sh", &TREE_WINS.replace("50", "70")).busbw("sweep sweep.toml --out new").exits(0);
    let out = case.busbw("compare old new").exits(1);
    let (defaults, tuned) = out.stdout.split_once("of NCCL_ALGO=allreduce:tree").unwrap();
    assert!(defaults.contains("of the defaults") && !defaults.contains("REGRESSION") && tuned.contains("REGRESSION"));
    out.never("ring");
}
