//! The table of statuses.

use warpline_cuda::Status;

#[test]
fn each_status_has_its_own_code_name_and_cause() {
    let all: Vec<_> = Status::known().collect();
    assert!(all.is_sorted_by(|earlier, later| earlier.0 < later.0));
    for &status in &all {
        assert_eq!(Status::from_name(status.name().unwrap()), Some(status));
        assert_eq!(all.iter().filter(|other| other.cause() == status.cause()).count(), 1, "{status}");
    }
}

#[test]
fn an_unknown_status_still_explains_itself() {
    let status = Status(-12_345);
    assert_eq!((status.name(), status.is_sticky()), (None, false));
    assert_eq!(status.to_string(), "an unknown status (-12345)");
    assert!(status.remedy().contains("CUresult"));
}
