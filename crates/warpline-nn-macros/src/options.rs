//! The `#[module(..)]` attributes.

use syn::ext::IdentExt;
use syn::{Attribute, Field, LitStr, Path, Result, Type, parse_quote};

/// One field of the struct.
pub struct Member<'a> {
    pub member: syn::Member,
    pub ty: &'a Type,
    /// What it adds to the names of its arrays. `None` if it is skipped.
    pub name: Option<String>,
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("module"))
}

impl<'a> Member<'a> {
    pub fn new((field, member): (&'a Field, syn::Member)) -> Result<Self> {
        let mut name = Some(match &member {
            syn::Member::Named(name) => name.unraw().to_string(),
            syn::Member::Unnamed(index) => index.index.to_string(),
        });
        for attribute in ours(&field.attrs) {
            attribute.parse_nested_meta(|option| {
                name = match option.path.get_ident().map(ToString::to_string).as_deref() {
                    Some("skip") => None,
                    Some("flatten") => Some(String::new()),
                    Some("rename") => Some(option.value()?.parse::<LitStr>()?.value()),
                    _ => return Err(option.error("a field takes `skip`, `flatten` or `rename = \"name\"`")),
                };
                Ok(())
            })?;
        }
        Ok(Self { member, ty: &field.ty, name })
    }
}

/// The path of the crate `warpline`.
pub fn krate(attributes: &[Attribute]) -> Result<Path> {
    let mut krate = parse_quote!(::warpline);
    for attribute in ours(attributes) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("crate") {
                return Err(option.error("a struct takes only `crate = name`"));
            }
            krate = option.value()?.parse()?;
            Ok(())
        })?;
    }
    Ok(krate)
}
