//! Explaining codes, names and logs.

mod headers;

use warpline_cuda::Status;
use warpline_explain::explain;

fn titles(text: &str) -> Vec<String> {
    explain(text).iter().map(|explanation| explanation.title().to_owned()).collect()
}

#[test]
fn logs_of_each_stack_are_recognised_and_others_are_not() {
    let mut wrong = Vec::new();
    for case in include_str!("logs.txt").split("\n==").skip(1) {
        let (expected, log) = case.split_once('\n').unwrap();
        let expected: Vec<_> = expected.trim().split_terminator(" + ").collect();
        let utf16: String = log.chars().flat_map(|letter| [letter, '\0']).collect();
        for form in [log, &log.replace('\n', "\r\n"), &format!("\u{feff}\x1b[1;31m{log}\x1b[0m\n"), &utf16] {
            let found = titles(form);
            if found.len() != expected.len()
                || found.iter().zip(&expected).any(|(found, start)| !found.starts_with(start))
            {
                wrong.push(format!("{found:?} for {form:?}"));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_status_has_the_words_of_our_own_errors_by_code_and_by_name() {
    for status in Status::known() {
        for question in
            [&status.0.to_string(), status.name().unwrap(), &status.name().unwrap().to_lowercase()]
        {
            let [answer] = &explain(question)[..] else { panic!("{question}: {:?}", titles(question)) };
            assert!(
                answer.title().starts_with(&status.to_string()) && answer.cause() == status.cause(),
                "{question}"
            );
            assert!(status.advice().all(|advice| answer.help().any(|help| help == advice)));
        }
    }
}

#[test]
fn an_explanation_has_its_line_its_cause_and_the_next_steps() {
    insta::assert_snapshot!(explain("\nepoch 3\n\nCUDA error: an illegal memory access was encountered")[0]);
}

#[test]
fn one_huge_line_takes_linear_time() {
    let log = "ptxas cuda error 1. libcud block: [ invalid argument xid ( ".repeat(5_000);
    assert_eq!(titles(&log).len(), 1);
}
