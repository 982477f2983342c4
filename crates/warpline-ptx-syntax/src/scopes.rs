//! Nested scopes of names, in which `%r<100>` declares `%r0` to `%r99` at the cost of one.

use rustc_hash::FxHashMap;

/// Maps the names in scope to values.
pub struct Scopes<'a, T> {
    /// Every declaration in scope, outermost first.
    entries: Vec<Entry<'a, T>>,
    /// The innermost entry of each plain name, and of each prefix of numbered names.
    plain: FxHashMap<&'a [u8], u32>,
    numbered: FxHashMap<&'a [u8], u32>,
    /// The first entry of each open scope.
    starts: Vec<u32>,
}

struct Entry<'a, T> {
    name: &'a str,
    count: Option<u32>,
    /// The entry that this one hides.
    hidden: Option<u32>,
    /// The innermost hidden entry that has more names, which keeps look-ups short.
    wider: Option<u32>,
    value: T,
}

impl<T> Default for Scopes<'_, T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            plain: FxHashMap::default(),
            numbered: FxHashMap::default(),
            starts: Vec::new(),
        }
    }
}

impl<'a, T> Scopes<'a, T> {
    /// Opens a scope inside the current one.
    pub fn enter(&mut self) {
        self.starts.push(self.entries.len() as u32);
    }

    /// Closes the current scope and forgets its names.
    pub fn leave(&mut self) {
        let Some(start) = self.starts.pop() else { return };
        for entry in self.entries.drain(start as usize..).rev() {
            let map = if entry.count.is_some() { &mut self.numbered } else { &mut self.plain };
            match entry.hidden {
                Some(hidden) => map.insert(entry.name.as_bytes(), hidden),
                None => map.remove(entry.name.as_bytes()),
            };
        }
    }

    /// Declares `name`, or with a `count` the names `name0`, `name1` and so on.
    pub fn declare(&mut self, name: &'a str, count: Option<u32>, value: T) {
        let map = if count.is_some() { &mut self.numbered } else { &mut self.plain };
        let hidden = map.insert(name.as_bytes(), self.entries.len() as u32);
        let wider = count.and_then(|count| self.covering(hidden, count));
        self.entries.push(Entry { name, count, hidden, wider, value });
    }

    /// The innermost declaration of `name`, and the name's number in it, or 0 if it is not numbered.
    #[inline]
    pub fn get(&self, name: &str) -> Option<(&T, u32)> {
        self.find(name).map(|(index, number)| (&self.entries[index as usize].value, number))
    }

    /// What declaring these names would clash with in the current scope.
    pub fn clash(&self, name: &str, count: Option<u32>) -> Option<&T> {
        let index = match count {
            Some(_) => *self.numbered.get(name.as_bytes())?,
            None => self.find(name)?.0,
        };
        (index >= self.starts.last().copied().unwrap_or(0)).then(|| &self.entries[index as usize].value)
    }

    /// The count and value of the innermost `prefix<count>`.
    pub fn numbered(&self, prefix: &str) -> Option<(u32, &T)> {
        let entry = &self.entries[*self.numbered.get(prefix.as_bytes())? as usize];
        Some((entry.count?, &entry.value))
    }

    /// Each declaration in scope, innermost first: its name, count and value.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Option<u32>, &T)> {
        self.entries.iter().rev().map(|entry| (entry.name, entry.count, &entry.value))
    }

    #[inline]
    fn find(&self, name: &str) -> Option<(u32, u32)> {
        let numbered = split_number(name).and_then(|(prefix, number)| {
            Some((self.covering(self.numbered.get(prefix.as_bytes()).copied(), number)?, number))
        });
        numbered.max(self.plain.get(name.as_bytes()).map(|&index| (index, 0)))
    }

    /// The first entry from `index` outwards that has a name with this number.
    #[inline]
    fn covering(&self, mut index: Option<u32>, number: u32) -> Option<u32> {
        loop {
            let entry = &self.entries[index? as usize];
            if entry.count > Some(number) {
                return index;
            }
            index = entry.wider;
        }
    }
}

/// `%r12` is `%r` and 12.
#[inline]
pub(crate) fn split_number(name: &str) -> Option<(&str, u32)> {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (prefix, digits) = name.split_at(name.len() - digits);
    let number = || digits.bytes().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    (1..=9).contains(&digits.len()).then(|| (prefix, number()))
}
