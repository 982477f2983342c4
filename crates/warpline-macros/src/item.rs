//! `#[device]` on a function, an `impl` block or a trait.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Error, FnArg, ImplItem, Item, ItemFn, ItemImpl, ItemTrait, Result, TraitItem, Type,
    Visibility, parse_quote,
};

use crate::options::{Mode, Options};
use crate::twin::{self, Source};
use crate::{bounds, names};

pub fn expand(options: &Options, item: Item) -> Result<TokenStream> {
    if let Some(name) = options.settings.first().map(|(name, _)| name).or(options.child.as_ref()) {
        return Err(Error::new(
            name.span(),
            format!("`{name}` is a setting of `#[kernel]`, not of `#[device]`"),
        ));
    }
    match item {
        Item::Fn(function) => {
            let name = names::text(&function.sig.ident);
            self::function(options, function, name)
        }
        Item::Impl(block) => implementation(options, block),
        Item::Trait(declaration) => declare_trait(options, declaration),
        Item::Struct(_) | Item::Enum(_) => {
            Err(Error::new(item.span(), "a type is made usable on a device with `#[derive(DeviceType)]`"))
        }
        _ => Err(Error::new(item.span(), "`#[device]` goes on a function, an `impl` block or a trait")),
    }
}

/// Removes the attributes that only these macros understand, and keeps the grouping of what a
/// `macro_rules!` substituted: rustc ignores its invisible delimiters in an attribute's output.
pub fn strip_helper_attributes(item: &mut Item) {
    struct Strip;
    impl VisitMut for Strip {
        fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
            let helpers = ["unroll", "specialize", "host_only", "intrinsic", "opaque"];
            attributes.retain(|attribute| !helpers.iter().any(|name| attribute.path().is_ident(name)));
        }

        // When it prints the tree, `syn` adds the parentheses that precedence calls for.
        fn visit_expr_mut(&mut self, expression: &mut syn::Expr) {
            while let syn::Expr::Group(group) = expression {
                *expression = (*group.expr).clone();
            }
            syn::visit_mut::visit_expr_mut(self, expression);
        }

        // A nested item has its own `#[device]`, which needs its attributes.
        fn visit_stmt_mut(&mut self, statement: &mut syn::Stmt) {
            if !matches!(statement, syn::Stmt::Item(_)) {
                syn::visit_mut::visit_stmt_mut(self, statement);
            }
        }
    }
    Strip.visit_item_mut(item);
}

pub fn stripped(item: impl Into<Item>) -> Item {
    let mut item = item.into();
    strip_helper_attributes(&mut item);
    item
}

fn is_host_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident("host_only"))
}

/// A free function's twin hangs on a type of the same name, so that one `use` imports both.
pub fn function(options: &Options, mut function: ItemFn, display_name: String) -> Result<TokenStream> {
    if names::mentions(function.sig.to_token_stream(), &|name| name == "self" || name == "Self") {
        let message = "`#[device]` goes on the whole `impl` block or trait, not on one of its functions";
        return Err(Error::new(function.sig.ident.span(), message));
    }
    bounds::extend_signature(options, &mut function.sig);
    let source = Source {
        attributes: &function.attrs,
        signature: &function.sig,
        body: Some(&function.block),
        display_name,
        opaque: &[],
        sized_only: false,
    };
    let (name, visibility) = (function.sig.ident.clone(), function.vis.clone());
    let twin = twin::define(options, &source, &visibility, &format_ident!("twin"));
    let twin = twin.unwrap_or_else(Error::into_compile_error);
    let (original, allow) = (stripped(function), names::allow_lints());
    Ok(quote! {
        #original
        #[doc(hidden)] #allow #visibility enum #name {}
        #allow impl #name { #twin }
    })
}

/// A required method of every `#[device]` trait. Without it, an implementation that overrides a
/// provided method on the host alone would silently run the provided one on the device.
fn marker() -> TokenStream {
    quote!(#[doc(hidden)] fn __put_the_device_attribute_on_this_impl() where Self: ::core::marker::Sized)
}

fn type_name(ty: &Type) -> String {
    match ty {
        Type::Group(group) => type_name(&group.elem),
        Type::Path(path) => {
            path.path.segments.last().map(|last| names::text(&last.ident)).unwrap_or_default()
        }
        _ => ty.to_token_stream().to_string().replace(' ', ""),
    }
}

pub fn implementation(options: &Options, mut block: ItemImpl) -> Result<TokenStream> {
    let path = block.trait_.as_ref().map(|(_, path, _)| path.clone());
    if let Some(last) = path.as_ref().and_then(|path| path.segments.last()) {
        let refusal = match last.ident.to_string().as_str() {
            "Clone" | "Copy" | "Default" | "Eq" | "Debug" | "Display" => {
                "needs no `#[device]`: remove the attribute"
            }
            "Iterator" | "IntoIterator" | "Deref" | "DerefMut" | "Drop" => {
                "cannot be implemented for a device: write a method and call it by name"
            }
            _ => "",
        };
        if !refusal.is_empty() {
            return Err(Error::new(last.span(), format!("`{}` {refusal}", last.ident)));
        }
    }
    let mirror = path.as_ref().and_then(|path| bounds::mirror(options, path));
    let is_operator = path.as_ref().is_some_and(bounds::is_operator);
    bounds::extend(options, &mut block.generics);
    let opaque = bounds::opaque_parameters(&block.generics);

    let (mut twins, mut declarations) = (Vec::new(), Vec::new());
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        if is_host_only(&method.attrs) {
            continue;
        }
        bounds::extend_signature(options, &mut method.sig);
        let by_reference =
            matches!(method.sig.inputs.first(), Some(FnArg::Receiver(r)) if r.reference.is_some());
        let extends = matches!(options.mode, Mode::Extend(_));
        let names_self = names::mentions(method.sig.output.to_token_stream(), &|name| name == "Self");
        let source = Source {
            attributes: &method.attrs,
            signature: &method.sig,
            body: Some(&method.block),
            display_name: format!("{}::{}", type_name(&block.self_ty), names::text(&method.sig.ident)),
            opaque: &opaque,
            sized_only: extends && (!by_reference || names_self),
        };
        let name = if is_operator { names::operator_twin } else { names::twin }(&method.sig.ident);
        twins.push(
            twin::define(options, &source, &method.vis, &name).unwrap_or_else(Error::into_compile_error),
        );
        if extends {
            declarations.push(twin::declare(options, &source, &name)?);
        }
    }

    let (generics, ty) = (block.generics.clone(), block.self_ty.clone());
    let (parameters, arguments, clause) = generics.split_for_impl();
    let allow = names::allow_lints();
    let holder = |name: TokenStream| quote!(#allow impl #parameters #name for #ty #clause { #(#twins)* });
    Ok(match (&options.mode, mirror) {
        (Mode::Extend(name), _) => {
            let twins = holder(quote!(#name #arguments));
            quote!(#[doc(hidden)] #allow pub trait #name #parameters #clause { #(#declarations)* } #twins)
        }
        (Mode::TwinsOnly, mirror) => holder(mirror.unwrap_or_else(|| path.to_token_stream())),
        (Mode::Both, Some(mirror)) => {
            let (original, twins) = (stripped(block), holder(mirror));
            quote!(#original #twins)
        }
        (Mode::Both, None) => {
            let marker = path.map(|_| marker()).map(|marker| quote!(#marker {}));
            block.items.push(ImplItem::Verbatim(quote!(#marker #(#twins)*)));
            stripped(block).into_token_stream()
        }
    })
}

fn declare_trait(options: &Options, mut declaration: ItemTrait) -> Result<TokenStream> {
    let private = options.private();
    let twins_only = matches!(options.mode, Mode::TwinsOnly);
    if !twins_only {
        let supertraits = bounds::companions(options, &declaration.supertraits);
        declaration.supertraits.extend(supertraits);
        declaration.supertraits.push(parse_quote!(#private::DeviceType));
        declaration.colon_token.get_or_insert_default();
        bounds::extend(options, &mut declaration.generics);
    }
    let opaque = bounds::opaque_parameters(&declaration.generics);
    let mut twins = Vec::new();
    for item in &mut declaration.items {
        match item {
            TraitItem::Type(ty) => {
                ty.bounds.extend(bounds::companions(options, &ty.bounds));
                ty.bounds.push(parse_quote!(#private::DeviceType));
                ty.colon_token.get_or_insert_default();
            }
            TraitItem::Fn(method) if !is_host_only(&method.attrs) => {
                bounds::extend_signature(options, &mut method.sig);
                let source = Source {
                    attributes: &method.attrs,
                    signature: &method.sig,
                    body: method.default.as_ref(),
                    display_name: format!("{}::{}", declaration.ident, names::text(&method.sig.ident)),
                    opaque: &opaque,
                    sized_only: true,
                };
                let twin =
                    twin::define(options, &source, &Visibility::Inherited, &names::twin(&method.sig.ident));
                twins.push(twin.unwrap_or_else(Error::into_compile_error));
            }
            _ => {}
        }
    }
    if twins_only {
        declaration.items.retain(|item| !matches!(item, TraitItem::Fn(_)));
    } else {
        let marker = marker();
        twins.push(quote!(#marker;));
    }
    declaration.items.push(TraitItem::Verbatim(quote!(#(#twins)*)));
    Ok(stripped(declaration).into_token_stream())
}
