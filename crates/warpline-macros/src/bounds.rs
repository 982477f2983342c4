//! Extends the bounds of generic code, so that what a bound allows has a twin too.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    GenericArgument, Generics, Ident, Path, PathArguments, Signature, Token, Type, TypeParamBound,
    WherePredicate, parse_quote,
};

use crate::options::Options;

pub type Bounds = Punctuated<TypeParamBound, Token![+]>;

const OPERATORS: [&str; 14] = [
    "Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not", "Index",
    "IndexMut",
];

/// The traits of `std` besides the operators that have mirrors.
const MIRRORED: [&str; 11] = [
    "PartialEq",
    "PartialOrd",
    "Ord",
    "From",
    "Into",
    "TryFrom",
    "TryInto",
    "Iterator",
    "IntoIterator",
    "Sum",
    "Product",
];

pub fn last_name(path: &Path) -> String {
    path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

/// Whether the path names a trait of `std::ops`.
pub fn is_operator(path: &Path) -> bool {
    let name = last_name(path);
    OPERATORS.contains(&name.strip_suffix("Assign").unwrap_or(&name))
}

/// The trait that holds the twins of this trait of `std`, with the same type arguments.
pub fn mirror(options: &Options, path: &Path) -> Option<TokenStream> {
    let name = last_name(path);
    if !is_operator(path) && !MIRRORED.contains(&name.as_str()) {
        return None;
    }
    let segment = path.segments.last()?;
    let types = match &segment.arguments {
        PathArguments::AngleBracketed(list) => {
            list.args.iter().filter(|argument| matches!(argument, GenericArgument::Type(_))).collect()
        }
        _ => Vec::new(),
    };
    let private = options.private_at(segment.span());
    let name = format_ident!("Device{}", segment.ident, span = segment.ident.span());
    Some(quote!(#private::#name<#(#types),*>))
}

/// The bounds that device code needs in addition to these.
pub fn companions(options: &Options, bounds: &Bounds) -> Vec<TypeParamBound> {
    let private = options.private();
    let companion = |bound: &TypeParamBound| {
        let TypeParamBound::Trait(bound) = bound else { return None };
        let lifetimes = &bound.lifetimes;
        let path = match last_name(&bound.path).as_str() {
            "Debug" | "Display" => quote!(#private::Data),
            "DoubleEndedIterator" | "ExactSizeIterator" => quote!(#private::DeviceIterator),
            "Eq" => quote!(#private::DevicePartialEq),
            "Clone" if !bounds.iter().any(is_iterator) && function_bound(bounds).is_none() => {
                quote!(#private::ClonedByCopy)
            }
            _ => mirror(options, &bound.path)?,
        };
        Some(parse_quote!(#lifetimes #path))
    };
    bounds.iter().filter_map(companion).collect()
}

/// The `Fn(A) -> R` among the bounds, as a path segment's arguments.
pub fn function_bound(bounds: &Bounds) -> Option<&syn::ParenthesizedGenericArguments> {
    bounds.iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound) => match &bound.path.segments.last()?.arguments {
            PathArguments::Parenthesized(signature) => Some(signature),
            _ => None,
        },
        _ => None,
    })
}

/// Every bound on a type parameter, wherever it is written.
pub fn of_parameter(generics: &Generics, name: &Ident) -> Bounds {
    let inline = generics.type_params().filter(|parameter| parameter.ident == *name).flat_map(|p| &p.bounds);
    let clauses = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let elsewhere = clauses.filter_map(|predicate| match predicate {
        WherePredicate::Type(predicate) if is_named(&predicate.bounded_ty, name) => Some(&predicate.bounds),
        _ => None,
    });
    inline.chain(elsewhere.flatten()).cloned().collect()
}

pub fn is_named(ty: &Type, name: &Ident) -> bool {
    matches!(ty, Type::Path(path) if path.qself.is_none() && path.path.is_ident(name))
}

/// Whether these are the bounds of a closure or an iterator. No `DeviceType` describes such an
/// *opaque* type: the compiler learns its make-up from the value that is passed.
fn are_opaque(bounds: &Bounds) -> bool {
    function_bound(bounds).is_some() || bounds.iter().any(is_iterator)
}

fn is_iterator(bound: &TypeParamBound) -> bool {
    matches!(bound, TypeParamBound::Trait(bound) if last_name(&bound.path).ends_with("Iterator"))
}

/// The `T` of an `Iterator<Item = T>` among the bounds.
pub fn item_type(bounds: &Bounds) -> Option<&Type> {
    let TypeParamBound::Trait(bound) = bounds.iter().find(|bound| is_iterator(bound))? else { return None };
    let PathArguments::AngleBracketed(list) = &bound.path.segments.last()?.arguments else { return None };
    list.args.iter().find_map(|argument| match argument {
        GenericArgument::AssocType(item) => Some(&item.ty),
        _ => None,
    })
}

/// The type parameters that are opaque.
pub fn opaque_parameters(generics: &Generics) -> Vec<Ident> {
    let names = generics.type_params().map(|parameter| parameter.ident.clone());
    names.filter(|name| are_opaque(&of_parameter(generics, name))).collect()
}

/// Adds the companions of every bound, and `DeviceType` for each parameter that is not opaque.
pub fn extend(options: &Options, generics: &mut Generics) {
    let opaque = opaque_parameters(generics);
    let mut added: Vec<WherePredicate> = Vec::new();
    for parameter in generics.type_params_mut() {
        let name = &parameter.ident;
        let mut bounds = companions(options, &parameter.bounds);
        if !opaque.contains(name) {
            let private = options.private();
            bounds.push(parse_quote!(#private::DeviceType));
        }
        // Beside those that the user wrote, or clippy would find bounds in two places.
        if !parameter.bounds.is_empty() {
            parameter.bounds.extend(bounds);
        } else if !bounds.is_empty() {
            added.push(parse_quote!(#name: #(#bounds)+*));
        }
    }
    for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
        if let WherePredicate::Type(predicate) = predicate {
            let (lifetimes, ty) = (&predicate.lifetimes, &predicate.bounded_ty);
            let bounds = companions(options, &predicate.bounds);
            added.extend(
                bounds.iter().map(|bound| -> WherePredicate { parse_quote!(#lifetimes #ty: #bound) }),
            );
        }
    }
    if !added.is_empty() {
        generics.make_where_clause().predicates.extend(added);
    }
}

/// Extends the bounds of a function, those of its `impl Trait` arguments included.
pub fn extend_signature(options: &Options, signature: &mut Signature) {
    extend(options, &mut signature.generics);
    let private = options.private();
    for input in &mut signature.inputs {
        ImplTraits(|ty: &mut Type| {
            if let Type::ImplTrait(ty) = ty {
                ty.bounds.extend(companions(options, &ty.bounds));
                if !are_opaque(&ty.bounds) {
                    ty.bounds.push(parse_quote!(#private::DeviceType));
                }
            }
        })
        .visit_fn_arg_mut(input);
    }
    // The host's code passes a returned iterator on to functions whose bounds have been extended.
    ImplTraits(|ty: &mut Type| match ty {
        Type::ImplTrait(ty) if item_type(&ty.bounds).is_some() => {
            ty.bounds.push(parse_quote!(#private::DeviceIterator))
        }
        _ => {}
    })
    .visit_return_type_mut(&mut signature.output);
}

/// Turns each `impl Trait` argument into a type parameter, so that a body can name its type.
pub fn name_impl_traits(signature: &mut Signature) {
    let generics = &mut signature.generics;
    for input in &mut signature.inputs {
        ImplTraits(|ty: &mut Type| {
            if let Type::ImplTrait(syn::TypeImplTrait { bounds, .. }) = ty {
                let name = format_ident!("__Impl{}", generics.params.len());
                generics.params.push(parse_quote!(#name: #bounds));
                *ty = parse_quote!(#name);
            }
        })
        .visit_fn_arg_mut(input);
    }
}

/// Calls a function on each `impl Trait` type, innermost first.
pub struct ImplTraits<F>(pub F);

impl<F: FnMut(&mut Type)> VisitMut for ImplTraits<F> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        if matches!(ty, Type::ImplTrait(_)) {
            self.0(ty);
        }
        // Bounds may have been added, and `&impl A + B` does not parse.
        if let Type::Reference(syn::TypeReference { elem, .. }) | Type::Ptr(syn::TypePtr { elem, .. }) = ty
            && matches!(&**elem, Type::ImplTrait(inner) if inner.bounds.len() > 1)
        {
            **elem = parse_quote!((#elem));
        }
    }
}
