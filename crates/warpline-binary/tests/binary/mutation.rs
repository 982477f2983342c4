//! Damaged binaries are refused, or read as something coherent. `WARPLINE_TEST_MUTATIONS` sets the count.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline_binary::{Cubin, Defect, EntryKind, Fatbin};

use crate::{CUBINS, FATBINS};

fn read(file: &[u8]) -> Result<(), Defect> {
    if !Fatbin::is_one(file) {
        return Cubin::read(file).map(drop);
    }
    Fatbin::read(file)?.entries.iter().try_for_each(|entry| match entry.kind {
        EntryKind::Cubin => Cubin::read(&entry.contents()?).map(drop),
        _ => entry.contents().map(drop),
    })
}

#[test]
fn every_truncation_is_called_one() {
    for file in CUBINS.into_iter().chain(FATBINS) {
        for length in 2..file.len() {
            assert!(
                matches!(read(&file[..length]), Err(Defect::Truncated { .. })),
                "{length} of {}",
                file.len()
            );
        }
    }
}

#[test]
fn no_offset_or_index_of_a_section_can_point_outside() {
    for file in CUBINS {
        let table = u64::from_le_bytes(file[40..48].try_into().unwrap()) as usize;
        for header in (0..file[60].into()).map(|number: usize| table + 64 * number) {
            let has_bytes = file[header + 4] != 8;
            // The third byte of its name, its offset, its size, its link and its info. Driver 580 dies of
            // the first section's offset, and of the info of sections that have no use for one.
            for (field, applies) in [(2, true), (26, true), (34, has_bytes), (42, true), (46, true)] {
                let mut damaged = file.to_vec();
                damaged[header + field] = 1;
                assert!(!applies || read(&damaged).is_err(), "byte {field} of the header at {header}");
            }
        }
    }
}

#[test]
fn random_damage_never_panics() {
    let count = std::env::var("WARPLINE_TEST_MUTATIONS").map_or(6000, |count| count.parse().unwrap());
    let (mut random, mut refused) = (SmallRng::seed_from_u64(4), 0);
    let files: Vec<_> = CUBINS.into_iter().chain(FATBINS).collect();
    for _ in 0..count {
        let mut file = files[random.random_range(0..files.len())].to_vec();
        for _ in 0..random.random_range(1..6) {
            let reach = if random.random_ratio(1, 4) { 160 } else { file.len() - 8 };
            let at = random.random_range(0..reach);
            match random.random_range(0..8) {
                0 => file[at & !3..][..4].fill(0xff),
                1 => file[at & !7..][..8].fill(if random.random() { 0xff } else { 0 }),
                2 => _ = file.remove(at),
                3 => file.copy_within(at..at + 8, random.random_range(0..reach)),
                4 | 5 => file[at] ^= 1 << random.random_range(0..8),
                _ => file[at] = random.random(),
            }
        }
        refused += usize::from(read(&file).is_err());
    }
    assert!(refused > count / 2 && refused < count, "{refused} of {count}");
}
