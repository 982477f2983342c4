//! What the samples hold.

use warpline_binary::{Architecture, Cubin, Defect, EntryKind, Fatbin};

use crate::{CUBINS, FATBINS, PTX};

/// Compares a cubin with what `sample.ptx` declares.
#[track_caller]
pub fn is_the_sample(cubin: &Cubin, record_bytes: u32) {
    let kernel = |name| cubin.kernels.iter().find(|kernel| kernel.name == name).unwrap();
    let (scale, unpack) = (kernel("_Z5scalePffj"), kernel("unpack"));
    assert_eq!(cubin.kernels.len(), 2);
    assert_eq!(
        (&scale.parameters[..], scale.largest_block, scale.required_block),
        (&[8, 4, 4][..], Some([256, 1, 1]), None)
    );
    assert_eq!(
        (&unpack.parameters[..], unpack.required_block),
        (&[1, record_bytes, 8][..], Some([32, 2, 1]))
    );
    assert!(scale.registers.is_some_and(|count| (4..64).contains(&count)));
    let mut variables: Vec<_> = cubin
        .variables
        .iter()
        .map(|variable| (variable.name.as_str(), variable.size, variable.is_constant))
        .collect();
    variables.sort_unstable();
    assert_eq!(variables, [("counter", 4, false), ("scratch", 24, false), ("weights", 16, true)]);
}

#[test]
fn cubins_of_both_formats_are_read() {
    for (file, (number, toolkit)) in CUBINS.into_iter().zip([(70, (11, 8)), (75, (13, 0)), (90, (13, 0))]) {
        let cubin = Cubin::read(file).unwrap();
        assert_eq!(
            (cubin.architecture, cubin.toolkit),
            (Architecture { number, suffix: None }, Some(toolkit))
        );
        is_the_sample(&cubin, 24);
    }
}

#[test]
fn entries_of_both_compressions_unpack() {
    for (file, targets) in FATBINS.into_iter().zip([&["sm_75", "sm_70"][..], &["sm_90a", "sm_100f", "sm_70"]])
    {
        let entries = Fatbin::read(file).unwrap().entries;
        assert_eq!(entries.iter().map(|entry| entry.architecture.to_string()).collect::<Vec<_>>(), targets);
        for entry in entries {
            let contents = entry.contents().unwrap();
            assert_eq!(contents.len() as u64, entry.size());
            if entry.kind == EntryKind::Cubin {
                is_the_sample(&Cubin::read(&contents).unwrap(), 24);
            } else {
                // `fatbinary` drops comments and indentation.
                let text = String::from_utf8_lossy(&contents);
                assert!(
                    text.trim_end_matches('\0').split_whitespace().eq(PTX
                        .split_once('\n')
                        .unwrap()
                        .1
                        .split_whitespace())
                );
            }
        }
    }
    assert_eq!(Fatbin::read(FATBINS[0]).unwrap().entries[0].contents().unwrap(), CUBINS[1]);
}

#[test]
fn other_files_are_named() {
    let mut for_the_host = CUBINS[0].to_vec();
    for_the_host[18] = 62;
    assert!(matches!(Cubin::read(&for_the_host), Err(Defect::Other(what)) if what.contains("for the host")));
    assert!(
        matches!(Fatbin::read(&FATBINS.concat()), Err(Defect::Other(what)) if what.contains("several fatbins"))
    );
}

#[test]
fn machine_code_stays_within_its_major_version() {
    for (number, suffix, machine_code, ptx) in [
        (80, None, &[80, 86][..], &[80, 86, 90, 100, 103, 120][..]),
        (86, None, &[86], &[86, 90, 100, 103, 120]),
        (90, Some('a'), &[90], &[90]),
        (100, Some('a'), &[100], &[100]),
        (100, Some('f'), &[100, 103], &[100, 103]),
    ] {
        let architecture = Architecture { number, suffix };
        for gpu in [75, 80, 86, 90, 100, 103, 120] {
            assert_eq!(
                architecture.runs_machine_code_on(gpu),
                machine_code.contains(&gpu),
                "{architecture} on {gpu}"
            );
            assert_eq!(architecture.compiles_for(gpu), ptx.contains(&gpu), "{architecture} for {gpu}");
        }
    }
}
