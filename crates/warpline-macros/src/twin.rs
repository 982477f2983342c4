//! Writes the twin of one function.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Block, Error, FnArg, Ident, Pat, Result, ReturnType, Signature, Type, parse_quote};

use crate::body::{self, Header, Translator};
use crate::options::Options;
use crate::{bounds, names};

/// A function to write a twin for. Its bounds have been extended already.
pub struct Source<'a> {
    pub attributes: &'a [Attribute],
    pub signature: &'a Signature,
    /// `None` for a trait's required method.
    pub body: Option<&'a Block>,
    /// What error messages call it.
    pub display_name: String,
    /// The opaque type parameters of the enclosing item.
    pub opaque: &'a [Ident],
    /// Whether the twin is for sized types only, which keeps a trait usable as `dyn` on the host.
    pub sized_only: bool,
}

/// The twin's signature, and the same function's with its `impl Trait`s replaced.
fn signatures(options: &Options, source: &Source<'_>, name: &Ident) -> Result<(TokenStream, Signature)> {
    let mut signature = source.signature.clone();
    if let Some(token) = &signature.asyncness {
        return Err(Error::new(
            token.span,
            "a device has no executor for `async`: make this a plain function",
        ));
    }
    let mut checker = body::TypeChecker::default();
    checker.visit_signature(&signature);
    checker.finish()?;
    bounds::name_impl_traits(&mut signature);
    let result = result_type(&signature.output)?;
    signature.output = parse_quote!(-> #result);
    if source.sized_only {
        signature.generics.make_where_clause().predicates.push(parse_quote!(Self: ::core::marker::Sized));
    }
    let inputs = signature.inputs.iter().map(|input| match input {
        FnArg::Receiver(receiver) if receiver.reference.is_none() && receiver.colon_token.is_none() => {
            receiver.self_token.to_token_stream()
        }
        FnArg::Receiver(receiver) => receiver.to_token_stream(),
        FnArg::Typed(syn::PatType { ty, .. }) => quote!(_: #ty),
    });
    let (private, generics, clause) =
        (options.private(), &signature.generics, &signature.generics.where_clause);
    let tokens =
        quote!(fn #name #generics (#(#inputs),*) -> #private::Call<impl #private::Twin, #result> #clause);
    Ok((tokens, signature))
}

/// The type that a call has in a twin, where it must be nameable.
fn result_type(output: &ReturnType) -> Result<Type> {
    let ReturnType::Type(_, ty) = output else { return Ok(parse_quote!(())) };
    if let Type::Never(never) = &**ty {
        return Err(Error::new(
            never.span(),
            "a device function cannot return `!`: leave out the return type",
        ));
    }
    let (mut ty, mut refusal) = ((**ty).clone(), None);
    bounds::ImplTraits(|ty: &mut Type| match ty {
        Type::ImplTrait(opaque) => match bounds::function_bound(&opaque.bounds) {
            Some(signature) => *ty = parse_quote!(fn #signature),
            None => refusal = Some(ty.span()),
        },
        _ => unreachable!("only `impl Trait` types are visited"),
    })
    .visit_type_mut(&mut ty);
    let message = "of the `impl Trait` types, a device function can return only closures: name the type";
    refusal.map_or(Ok(ty), |span| Err(Error::new(span, message)))
}

/// The pattern and type of each parameter.
fn parameters(signature: &Signature) -> Vec<(Pat, Type)> {
    let parameter = |input: &FnArg| match input {
        FnArg::Receiver(receiver) => {
            let mutability = receiver.mutability.filter(|_| receiver.reference.is_none());
            let name = &receiver.self_token;
            (parse_quote!(#mutability #name), (*receiver.ty).clone())
        }
        FnArg::Typed(typed) => ((*typed.pat).clone(), (*typed.ty).clone()),
    };
    signature.inputs.iter().map(parameter).collect()
}

fn has_attribute(source: &Source<'_>, name: &str) -> bool {
    source.attributes.iter().any(|attribute| attribute.path().is_ident(name))
}

/// The expression for the definition's `Signature`.
fn describe(options: &Options, source: &Source<'_>, signature: &Signature) -> TokenStream {
    let private = options.private();
    let mut opaque = bounds::opaque_parameters(&signature.generics);
    opaque.extend_from_slice(source.opaque);
    let describe = |ty: &Type| {
        let is_opaque = |name: &Ident| opaque.contains(name) || name == "fn";
        if has_attribute(source, "opaque") || names::mentions(ty.to_token_stream(), &is_opaque) {
            return quote!(::core::option::Option::None);
        }
        let private = options.private_at(ty.span());
        quote_spanned!(ty.span()=> ::core::option::Option::Some(#private::type_of::<#ty>()))
    };
    let parameters = parameters(signature).into_iter().map(|(_, ty)| {
        let passing = match &ty {
            Type::Reference(reference) if reference.mutability.is_some() => quote!(Mutable),
            Type::Reference(_) => quote!(Shared),
            _ => quote!(Value),
        };
        let ty = describe(&ty);
        quote!((#private::Passing::#passing, #ty))
    });
    let result = match &signature.output {
        ReturnType::Type(_, ty) => describe(ty),
        ReturnType::Default => unreachable!("a twin's result type is spelled out"),
    };
    quote!(#private::Signature::new([#(#parameters),*], #result))
}

/// The twin's declaration, for a trait.
pub fn declare(options: &Options, source: &Source<'_>, name: &Ident) -> Result<TokenStream> {
    let (signature, _) = signatures(options, source, name)?;
    let attributes = attributes(source);
    Ok(quote!(#attributes #signature;))
}

/// The whole twin, or its declaration if the function has no body.
pub fn define(
    options: &Options,
    source: &Source<'_>,
    visibility: &syn::Visibility,
    name: &Ident,
) -> Result<TokenStream> {
    let Some(body) = source.body else { return declare(options, source, name) };
    let (tokens, signature) = signatures(options, source, name)?;
    let private = options.private();
    let described = describe(options, source, &signature);
    let definition = match source.attributes.iter().find(|attribute| attribute.path().is_ident("intrinsic")) {
        Some(attribute) => {
            let lower: syn::Expr = attribute.parse_args()?;
            quote!(#private::Definition::intrinsic(#described, #lower))
        }
        None => {
            let never_inline = source.attributes.iter().any(|attribute| {
                attribute.path().is_ident("inline")
                    && attribute.parse_args::<Ident>().is_ok_and(|how| how == "never")
            });
            let ReturnType::Type(_, result) = &signature.output else { unreachable!("it is spelled out") };
            let returns_closure = names::mentions(result.to_token_stream(), &|name| name == "fn");
            let header = Header {
                name: source.display_name.clone(),
                tracks_caller: has_attribute(source, "track_caller"),
                never_inline,
                parameters: parameters(&signature)
                    .into_iter()
                    .map(|(pattern, ty)| (pattern, quote!(#private::any::<#ty>())))
                    .collect(),
                result: if returns_closure {
                    quote!(#private::any())
                } else {
                    quote!(#private::any::<#result>())
                },
                signature: described,
            };
            let unsafety = &signature.unsafety;
            Translator::new(options).function(header, &parse_quote!(#unsafety #body))?
        }
    };
    let attributes = attributes(source);
    Ok(quote!(#attributes #visibility #tokens { #private::Call::new(|| #definition) }))
}

fn attributes(source: &Source<'_>) -> TokenStream {
    let conditions = source.attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    let allow = names::allow_lints();
    quote!(#(#conditions)* #[doc(hidden)] #allow)
}
