//! The list of shared statics. It only grows, and takes no lock.

use std::sync::atomic::{AtomicPtr, Ordering};

/// Other versions of Warpline walk the same list, so a new layout needs a new anchor.
#[repr(C)]
pub(crate) struct Entry {
    key: u64,
    value: *mut (),
    next: *mut Entry,
}

/// The value that was first offered for this key.
pub(crate) fn first(list: &AtomicPtr<Entry>, key: u64, make: &dyn Fn() -> *mut ()) -> *mut () {
    loop {
        let head = list.load(Ordering::Acquire);
        // SAFETY: an entry is complete before it is linked, and is then never changed or freed.
        let mut entries =
            std::iter::successors(unsafe { head.as_ref() }, |entry| unsafe { entry.next.as_ref() });
        if let Some(entry) = entries.find(|entry| entry.key == key) {
            return entry.value;
        }
        let entry = Box::into_raw(Box::new(Entry { key, value: make(), next: head }));
        if list.compare_exchange(head, entry, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: nothing else has seen it.
            drop(unsafe { Box::from_raw(entry) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::without_provenance_mut;

    use super::*;

    #[test]
    fn threads_that_offer_at_once_agree_on_each_key() {
        static LIST: AtomicPtr<Entry> = AtomicPtr::new(std::ptr::null_mut());
        let offer = |thread: usize| -> Vec<usize> {
            (0..500)
                .map(|key| first(&LIST, key as u64, &|| without_provenance_mut(key * 8 + thread)).addr())
                .collect()
        };
        let threads: Vec<_> = (0..8).map(|thread| std::thread::spawn(move || offer(thread))).collect();
        let answers: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        assert!(answers.iter().all(|answer| *answer == answers[0]));
        assert!(answers[0].iter().enumerate().all(|(key, value)| value / 8 == key));
    }
}
