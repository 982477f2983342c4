//! Says why a mnemonic fits no form.

use super::notation::{self, Entry, Slot};
use super::resolve::{Fit, Mnemonic};
use super::{Class, type_bits};
use crate::suggest::{either, nearest};
use crate::{Finding, Span};

pub(super) fn unknown_opcode(opcode: &str, span: Span) -> Finding {
    let finding = Finding::warning(format!("`{opcode}` is not an instruction that Warpline knows"), span)
        .note("it is not checked, and goes to the driver as it is");
    match nearest(opcode, notation::opcodes()) {
        Some(meant) => finding.help(format!("did you mean `{meant}`?")),
        None => finding,
    }
}

/// The opcode is known, but it never stands alone, and what follows it is no part of a name.
pub(super) fn unknown_member(opcode: &str, family: &[Entry], words: &[(&str, Span)], span: Span) -> Finding {
    let written =
        |count| words.iter().take(count).fold(opcode.to_owned(), |name, (word, _)| name + "." + word);
    let names = || family.iter().map(|entry| entry.name);
    let help = match (1..=4).find_map(|count| nearest(&written(count), names())) {
        Some(meant) if family.len() > 3 => format!("did you mean `{meant}`?"),
        _ => format!("write {}", either(&names().map(|name| format!("`{name}`")).collect::<Vec<_>>())),
    };
    Finding::error(format!("there is no instruction `{}`", written(1)), span).help(help)
}

fn dotted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut distinct = Vec::new();
    for word in words {
        let word = format!("`.{}`", word.strip_prefix("2:").unwrap_or(word));
        if !distinct.contains(&word) {
            distinct.push(word);
        }
    }
    either(&distinct)
}

fn kind_of(class: Option<Class>) -> &'static str {
    match class {
        Some(Class::Type) => "type",
        Some(Class::Space) => "state space",
        Some(Class::Layout) => "layout",
        None => "modifier",
    }
}

pub(super) fn missing(subject: &str, slot: &Slot, span: Span) -> Finding {
    let choices = dotted(slot.words.iter().copied());
    let kind = match slot.class {
        _ if slot.words.len() == 1 => return Finding::error(format!("{subject} needs {choices}"), span),
        Some(_) => kind_of(slot.class).to_owned(),
        None if slot.name.is_empty() => return Finding::error(format!("{subject} needs {choices}"), span),
        None => slot.name.replace('_', " "),
    };
    let article = if kind.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" };
    Finding::error(format!("{subject} needs {article} {kind} such as `.{}`", slot.words[0]), span)
        .help(format!("add {choices}"))
}

/// Blames the difference from the nearest form. Types, but for their signs, are the least likely to be wrong.
pub(super) fn misfit(mnemonic: &Mnemonic<'_>, family: &[Entry]) -> Finding {
    let entry = mnemonic.entry;
    let weight = |class| if class == Some(Class::Type) { 5 } else { 2 };
    let distance = |fit: &Fit<'_>| {
        let left_over: usize =
            fit.left_over.iter().map(|&index| weight(Class::of(mnemonic.words[index].0)) + 1).sum();
        let is_sign_only = match (&fit.left_over[..], &fit.missing().collect::<Vec<_>>()[..]) {
            (&[index], [slot]) => slot.words.iter().any(|word| differ_in_sign(word, mnemonic.words[index].0)),
            _ => false,
        };
        if is_sign_only { 4 } else { left_over + fit.missing().map(|slot| weight(slot.class)).sum::<usize>() }
    };
    let mut fits: Vec<_> = entry.forms.iter().map(|form| mnemonic.fit(form)).collect();
    let least = fits.iter().map(distance).min();
    fits.retain(|fit| Some(distance(fit)) == least);
    let Some(best) = fits.first() else { return Finding::error("this is not an instruction", mnemonic.span) };

    // `mul.s32` is nearer to `mul.lo.s32` than to `mul.f32`.
    let longer = family.iter().filter(|other| {
        other
            .name
            .strip_prefix(entry.name)
            .is_some_and(|rest| rest.starts_with('.') && !rest[1..].contains('.'))
            && other.forms.iter().any(|form| distance(&mnemonic.fit(form)) == 0)
    });
    let longer = dotted(longer.map(|other| &other.name[entry.name.len() + 1..]));
    let misses_only = best.left_over.is_empty() && entry.name != "mul";
    if !longer.is_empty() && !misses_only {
        return Finding::error(
            format!("{} needs {longer} after `{}`", mnemonic.quoted(), entry.name),
            mnemonic.span,
        );
    }

    let subject = best.form.remarks.caption.filter(|caption| !caption.contains("{}"));
    match (best.left_over.first(), best.missing().next()) {
        (Some(&index), _) => left_over(mnemonic, family, &fits, index, subject),
        (None, Some(slot)) if slot.class == Some(Class::Type) => {
            let types =
                fits.iter().filter_map(|fit| fit.missing().find(|slot| slot.class == Some(Class::Type)));
            let more = if mnemonic.of_class(Class::Type).next().is_some() { "another" } else { "a" };
            Finding::error(format!("{} needs {more} type", mnemonic.quoted()), mnemonic.span)
                .help(format!("add {}", dotted(types.flat_map(|slot| slot.words.iter().copied()))))
        }
        (None, slot) => {
            let subject = subject.map_or_else(|| mnemonic.quoted(), str::to_owned);
            missing(&subject, slot.unwrap_or(&best.form.slots[0]), mnemonic.span)
        }
    }
}

fn left_over(
    mnemonic: &Mnemonic<'_>,
    family: &[Entry],
    fits: &[Fit<'_>],
    index: usize,
    caption: Option<&str>,
) -> Finding {
    let (best, (word, span), name) = (&fits[0], mnemonic.words[index], mnemonic.entry.name);
    let class = Class::of(word);
    let slots = || mnemonic.entry.forms.iter().flat_map(|form| &form.slots);
    let mut taken = best.form.slots.iter().zip(&best.filled).filter(|(slot, _)| slot.words.contains(&word));
    if let Some((rival, rival_span)) = taken.find_map(|(_, filled)| filled.map(|index| mnemonic.words[index]))
        && !best.missing().any(|slot| slot.class == class && class.is_some())
    {
        let message = if rival == word {
            format!("`.{word}` is written twice")
        } else {
            format!("`.{word}` conflicts with `.{rival}`")
        };
        return Finding::error(message, span).also(rival_span, "").help("keep one of them");
    }
    if !mnemonic.entry.knows(word) {
        if let Some(other) = family
            .iter()
            .find(|other| other.name.strip_prefix(name).is_some_and(|rest| rest.get(1..) == Some(word)))
        {
            return Finding::error(format!("`.{word}` must come right after `{name}`"), span)
                .help(format!("write `{}`", other.name));
        }
        let finding =
            Finding::error(format!("`{name}` does not take the {} `.{word}`", kind_of(class)), span);
        let known = || slots().filter(|slot| slot.class == class).flat_map(|slot| slot.words.iter().copied());
        let members = family.iter().filter_map(|other| other.name.strip_prefix(name)?.split('.').nth(1));
        let any = slots().flat_map(|slot| slot.words.iter().copied()).chain(members);
        return match nearest(word, any).filter(|_| class.is_none()) {
            Some(meant) => finding.help(format!("did you mean `.{meant}`?")),
            None if known().next().is_some() => finding.help(format!("it takes {}", dotted(known()))),
            None => finding.help("remove it"),
        };
    }
    let others = mnemonic.words.iter().enumerate().filter(|(at, _)| !best.left_over.contains(at));
    let others: String = others.flat_map(|(_, (word, _))| [".", word]).collect();
    let subject = caption.map_or_else(|| format!("`{name}{others}`"), str::to_owned);
    let finding = Finding::error(format!("{subject} does not take the {} `.{word}`", kind_of(class)), span);
    let rivals = fits
        .iter()
        .filter(|fit| fit.left_over == best.left_over && fit.missing().count() == best.missing().count());
    let instead = dotted(
        rivals
            .filter_map(|fit| fit.missing().find(|slot| slot.class == class))
            .flat_map(|slot| slot.words.iter().copied()),
    );
    finding.help(if instead.is_empty() {
        "remove it".to_owned()
    } else {
        format!("in its place it takes {instead}")
    })
}

/// As `.b32`, `.u32` and `.s32` do.
fn differ_in_sign(one: &str, other: &str) -> bool {
    let width = |word: &str| type_bits(word).filter(|_| word.len() <= 3 && word.starts_with(['b', 'u', 's']));
    width(one).is_some() && width(one) == width(other)
}
