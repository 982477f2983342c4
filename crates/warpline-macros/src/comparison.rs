//! `#[device]` on a struct or an enum: twins for the comparisons that it derives.
//!
//! A derive cannot see the others in its list, but an attribute above the list can. It adds a hidden
//! derive for each comparison, which unlike the attribute sees the type after `#[cfg]` is applied.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, Path, Result, Token, parse_quote};

use crate::derive::{self, Shape};
use crate::options::{Mode, Options};
use crate::{bounds, item, names};

/// The type, with a hidden derive for each comparison that it derives.
pub fn mark(options: &Options, mut input: DeriveInput) -> Result<TokenStream> {
    let lists = input.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let derived =
        lists.flat_map(|list| list.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated));
    let twins: Vec<_> = (derived.flatten().map(|path| bounds::last_name(&path)))
        .filter(|name| ["PartialEq", "PartialOrd", "Ord"].contains(&name.as_str()))
        .map(|name| format_ident!("{name}Twin"))
        .collect();
    if twins.is_empty() {
        let message = "a type is made usable on a device with `#[derive(DeviceType)]`; \
                       `#[device]` is for its comparisons, and goes above the `#[derive(PartialEq)]`";
        return Err(Error::new(input.ident.span(), message));
    }
    let private = options.private();
    input.attrs.push(parse_quote!(#[derive(#(#private::#twins),*)]));
    Ok(quote!(#input))
}

/// The twin of a derived implementation of this trait of `std::cmp`.
pub fn twin(input: DeriveInput, name: &str) -> Result<TokenStream> {
    // `DeviceType` gives such an enum its twins.
    if derive::is_fieldless_enum(&input) {
        return Ok(TokenStream::new());
    }
    let (mut options, shapes) = (derive::options(&input)?, derive::shapes(&input)?);
    options.mode = Mode::TwinsOnly;
    let method = if name == "PartialEq" { equality(&shapes) } else { order(&input, &shapes, name == "Ord") };
    let (mut generics, ty, name) = (input.generics.clone(), &input.ident, format_ident!("{name}"));
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::core::cmp::#name));
    }
    let ((parameters, arguments, clause), allow) = (generics.split_for_impl(), names::allow_lints());
    let block = parse_quote!(impl #parameters ::core::cmp::#name for #ty #arguments #clause { #method });
    let twin = item::implementation(&options, block)?;
    Ok(quote!(#allow const _: () = { #twin };))
}

fn equality(shapes: &[Shape<'_>]) -> TokenStream {
    let arms = shapes.iter().map(|shape| {
        let (left, right) = (shape.pattern("left"), shape.pattern("right"));
        let (lefts, rights) = (shape.bindings("left"), shape.bindings("right"));
        quote!((#left, #right) => true #(&& *#lefts == *#rights)*,)
    });
    let otherwise = (shapes.len() > 1).then(|| quote!(_ => false,));
    quote!(fn eq(&self, other: &Self) -> bool { match (self, other) { #(#arms)* #otherwise } })
}

/// Variants are in the order of their discriminants, and then the first fields that differ decide.
fn order(input: &DeriveInput, shapes: &[Shape<'_>], is_total: bool) -> TokenStream {
    let (ordering, option) = (quote!(::core::cmp::Ordering), quote!(::core::option::Option));
    let (owner, method, result, equal) = if is_total {
        (quote!(Ord), quote!(cmp), ordering.clone(), quote!(#ordering::Equal))
    } else {
        let equal = quote!(#option::Some(#ordering::Equal));
        (quote!(PartialOrd), quote!(partial_cmp), quote!(#option<#ordering>), equal)
    };
    let compare = quote!(::core::cmp::#owner::#method);
    let arms = shapes.iter().map(|shape| {
        let (left, right) = (shape.pattern("left"), shape.pattern("right"));
        let (lefts, rights) = (shape.bindings("left"), shape.bindings("right"));
        quote!((#left, #right) => {
            #(match #compare(#lefts, #rights) { #equal => {} __decided => return __decided })*
            #equal
        })
    });
    let otherwise = match &input.data {
        Data::Enum(data) if shapes.len() > 1 => {
            let paths = shapes.iter().map(|shape| &shape.path);
            let tags = derive::discriminants(data, &derive::representation(input));
            let tags = quote!(#(#paths { .. } => const { #tags },)*);
            quote!(_ => #compare(&match self { #tags }, &match other { #tags }),)
        }
        _ => TokenStream::new(),
    };
    quote!(fn #method(&self, other: &Self) -> #result { match (self, other) { #(#arms)* #otherwise } })
}
