//! The implementation of `Cast`, whose output is the same struct with other type parameters.
//!
//! A parameter that is bound by `Float` becomes the new type, and one that stands for a module becomes that one's output.
//! Whether the fields then fit is left to a `where` clause, so a struct that cannot be cast is an error only if it is.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{
    DeriveInput, GenericParam, Generics, Ident, Path, Type, TypeParamBound, WherePredicate, parse_quote,
};

use crate::options::Member;

/// Whether a type mentions one of these type parameters.
pub fn is_generic(ty: &Type, generics: &Generics) -> bool {
    generics.type_params().any(|parameter| mentions(ty, &parameter.ident))
}

fn mentions(ty: &Type, name: &Ident) -> bool {
    struct Search<'a>(&'a Ident, bool);
    impl Visit<'_> for Search<'_> {
        fn visit_ident(&mut self, ident: &Ident) {
            self.1 |= ident == self.0;
        }
    }
    let mut search = Search(name, false);
    search.visit_type(ty);
    search.1
}

struct Renaming(Vec<(Ident, Ident)>);

impl VisitMut for Renaming {
    fn visit_path_mut(&mut self, path: &mut Path) {
        if let Some(first) = path.segments.first_mut()
            && let Some((_, new)) = self.0.iter().find(|(old, _)| *old == first.ident)
        {
            first.ident = new.clone();
        }
        visit_mut::visit_path_mut(self, path);
    }
}

/// All the bounds on type parameters, as predicates.
fn predicates(generics: &Generics) -> Vec<WherePredicate> {
    let inline = generics.type_params().map(|parameter| {
        let (name, bounds) = (&parameter.ident, &parameter.bounds);
        parse_quote!(#name: #bounds)
    });
    inline.chain(generics.where_clause.iter().flat_map(|clause| clause.predicates.iter().cloned())).collect()
}

fn is_float(name: &Ident, predicates: &[WherePredicate]) -> bool {
    let names_float = |bound: &TypeParamBound| {
        matches!(bound, TypeParamBound::Trait(bound)
            if bound.path.segments.last().is_some_and(|last| last.ident == "Float" || last.ident == "Real"))
    };
    predicates.iter().any(|predicate| {
        matches!(predicate, WherePredicate::Type(predicate)
            if mentions(&predicate.bounded_ty, name) && predicate.bounds.iter().any(names_float))
    })
}

pub fn implementation(input: &DeriveInput, members: &[Member<'_>], krate: &Path) -> TokenStream {
    let (name, target, own) =
        (&input.ident, Ident::new("__U", Span::call_site()), predicates(&input.generics));
    let (mut generics, mut renaming) = (input.generics.clone(), Renaming(Vec::new()));
    let mut bounds: Vec<WherePredicate> = vec![parse_quote!(#target: #krate::Float)];
    generics.params.push(parse_quote!(#target));
    for parameter in input.generics.type_params().map(|parameter| &parameter.ident) {
        let mut users = members.iter().filter(|member| mentions(member.ty, parameter));
        if is_float(parameter, &own) {
            renaming.0.push((parameter.clone(), target.clone()));
        } else if users.all(|member| member.name.is_some()) {
            let output = format_ident!("__{parameter}Output");
            generics.params.push(parse_quote!(#output));
            bounds.push(parse_quote!(#parameter: #krate::nn::Cast<#target, Output = #output>));
            renaming.0.push((parameter.clone(), output));
        }
    }
    for mut predicate in own {
        renaming.visit_where_predicate_mut(&mut predicate);
        bounds.push(predicate);
    }
    let mut values = Vec::new();
    for Member { member, ty, name } in members {
        let mut output = (*ty).clone();
        renaming.visit_type_mut(&mut output);
        if name.is_some() {
            bounds.push(parse_quote!(#ty: #krate::nn::Cast<#target, Output = #output>));
            values.push(quote!(#member: <#ty as #krate::nn::Cast<#target>>::__cast(&self.#member)));
        } else {
            bounds.push(parse_quote!(#ty: ::core::clone::Clone + ::core::convert::Into<#output>));
            values.push(
                quote!(#member: ::core::convert::Into::into(::core::clone::Clone::clone(&self.#member))),
            );
        }
    }
    let arguments = input.generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(parameter) => {
            let renamed = renaming.0.iter().find(|(old, _)| *old == parameter.ident);
            let name = renamed.map_or(&parameter.ident, |(_, new)| new);
            quote!(#name)
        }
        GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident),
        GenericParam::Lifetime(syn::LifetimeParam { lifetime, .. }) => quote!(#lifetime),
    });
    generics.make_where_clause().predicates.extend(bounds);
    let ((parameters, _, bounds), (_, own_arguments, _)) =
        (generics.split_for_impl(), input.generics.split_for_impl());
    quote! {
        #[automatically_derived]
        #[allow(private_bounds, clippy::multiple_bound_locations)]
        impl #parameters #krate::nn::Cast<#target> for #name #own_arguments #bounds {
            type Output = #name<#(#arguments),*>;

            fn __cast(&self) -> Self::Output {
                #name { #(#values),* }
            }
        }
    }
}
