//! Paths, calls and closures.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Expr, ExprCall, ExprClosure, ExprMethodCall, ExprPath, Pat, PathArguments, Result, ReturnType};

use super::pattern::Context;
use super::refusal::{self, TypeChecker};
use super::{OpenClosure, Translated, Translator, method, node, variable};
use crate::names;

/// The functions of `std` that have twins in `__private::standard`.
const STANDARD_FUNCTIONS: [[&str; 2]; 5] =
    [["array", "from_fn"], ["mem", "swap"], ["mem", "replace"], ["cmp", "min"], ["cmp", "max"]];

fn last_name(path: &ExprPath) -> &syn::Ident {
    &path.path.segments.last().expect("a path has a segment").ident
}

impl Translator<'_> {
    fn local(&mut self, path: &ExprPath) -> Option<Translated> {
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        let local = self.lookup(name)?;
        Some(Translated {
            copy: variable(name).into_token_stream(),
            node: node(name.span(), quote!(Local(#local))),
        })
    }

    /// A variable, a constant, or a function used as a value.
    pub(super) fn path(&mut self, path: &ExprPath) -> Result<Translated> {
        let span = path.span();
        if let Some(local) = self.local(path) {
            return Ok(local);
        }
        if names::is_capitalized(last_name(path)) {
            return Ok(self.constant(path, span));
        }
        self.unresolved.extend(path.path.get_ident().cloned());
        let twin = self.twin_of(path)?;
        let (site, index) = self.site("callee", span);
        let copy = quote_spanned!(span=> #site.function(#path, #twin));
        Ok(Translated { copy, node: node(span, quote!(Function(#index))) })
    }

    /// An expression for the twin of the function at this path.
    fn twin_of(&self, path: &ExprPath) -> Result<TokenStream> {
        let mut checker = TypeChecker::default();
        checker.visit_expr_path(path);
        checker.finish()?;
        let span = last_name(path).span();
        let mut target = path.clone();
        let names: Vec<_> = path.path.segments.iter().map(|segment| &segment.ident).collect();
        let last = target.path.segments.last_mut().expect("a path has a segment");
        // A kernel's `as_child` belongs to a type that has the kernel's name.
        let has_owner = matches!(names[..], [.., owner, name] if names::is_type(owner) || name == "as_child");
        if path.qself.is_some() || has_owner {
            last.ident = names::twin(&last.ident);
            return Ok(target.into_token_stream());
        }
        let generics = std::mem::replace(&mut last.arguments, PathArguments::None);
        let (private, twin) = (self.options.private_at(span), method("twin", span));
        if let [.., module, name] = names[..]
            && STANDARD_FUNCTIONS.iter().any(|known| module == known[0] && name == known[1])
        {
            return Ok(quote!(#private::standard::#name::twin #generics));
        }
        // The inner import hides the outer type only if the function has a type of its name.
        Ok(quote_spanned!(span=> ({
            type __Callee = #private::Unmarked;
            { use #target as __Callee; __Callee::#twin #generics }
        })))
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Translated> {
        let span = call.span();
        let mut function = &*call.func;
        while let Expr::Group(group) = function {
            function = &group.expr;
        }
        let callee = match function {
            Expr::Path(path) => self.local(path).ok_or(path),
            other => Ok(self.expression(other)?),
        };
        if callee.as_ref().is_err_and(|path| call.args.is_empty() && is_layout_query(path)) {
            return Ok(self.constant(call, span));
        }
        let (copies, nodes) = self.expressions(&call.args)?;
        let (copy, kind) = match callee {
            Ok(Translated { copy, node }) => {
                (quote_spanned!(span=> #copy(#(#copies),*)), quote!(Invoke(&#node, &[#(#nodes),*])))
            }
            Err(path) if names::is_capitalized(last_name(path)) => {
                let fields = (0..).map(|position: u32| position.to_string()).zip(nodes).collect();
                return Ok(self.construct(
                    &quote_spanned!(span=> #path(#(#copies),*)),
                    &path.path,
                    fields,
                    None,
                ));
            }
            Err(path) => {
                let twin = self.twin_of(path)?;
                let (site, index) = self.site("callee", span);
                (quote_spanned!(span=> #site.call(#twin(#(#copies),*))), quote!(Call(#index, &[#(#nodes),*])))
            }
        };
        Ok(Translated { copy, node: node(span, kind) })
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Translated> {
        refusal::check_method(&call.method)?;
        let span = call.method.span();
        let Translated { copy: receiver, node: first } = self.expression(&call.receiver)?;
        let (copies, nodes) = self.expressions(&call.args)?;
        let (site, index) = self.site("callee", span);
        let (twin, generics) = (names::twin(&call.method), &call.turbofish);
        let copy = quote_spanned!(span=> #site.call(#receiver.#twin #generics (#(#copies),*)));
        Ok(Translated { copy, node: node(span, quote!(Call(#index, &[#first, #(#nodes),*]))) })
    }

    pub(super) fn closure(&mut self, closure: &ExprClosure) -> Result<Translated> {
        let span = closure.span();
        if let Some(token) = &closure.asyncness {
            return Err(refusal::unsupported(token.span, "`async`", "make this a plain closure"));
        }
        self.closures.push(OpenClosure { first_local: self.local_count, captures: Vec::new() });
        let outer_targets = std::mem::take(&mut self.targets);
        let (mut inputs, mut bindings, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
        let body = self.scoped(|this| {
            for (position, input) in closure.inputs.iter().enumerate() {
                let name = names::hidden(&format!("input{position}"), input.span());
                let (pattern, annotation) = match input {
                    Pat::Type(syn::PatType { pat, ty, .. }) => (&**pat, Some(quote!(: #ty))),
                    pattern => (pattern, None),
                };
                let (value, site) = this.typed(&name.to_token_stream(), input.span());
                inputs.push(quote!(#name #annotation));
                bindings.push(quote!(let #pattern = #value;));
                let pattern = this.pattern(pattern, Context::Irrefutable)?;
                parameters.push(quote!((#site, #pattern)));
            }
            this.expression(&closure.body)
        });
        self.targets = outer_targets;
        let captures = self.closures.pop().expect("it was pushed above").captures;
        let Translated { copy, node: body } = body?;

        let (private, capture, output) = (self.options.private(), &closure.capture, &closure.output);
        let (annotation, result) = match output {
            ReturnType::Default => (None, quote!(None)),
            ReturnType::Type(_, ty) => {
                let (copy, site) = self.typed(&quote!(#private::any::<#ty>()), ty.span());
                (Some(quote!(#copy;)), quote!(Some(#site)))
            }
        };
        let moves = capture.is_some();
        Ok(Translated {
            copy: quote_spanned!(span=>
                (#capture |#(#inputs),*| #output { #private::unreachable(); #annotation #(#bindings)* #copy })
            ),
            node: node(
                span,
                quote!(Closure(&syntax::Closure {
                    moves: #moves,
                    captures: &[#(#captures),*],
                    parameters: &[#(#parameters),*],
                    result: #result,
                    body: #body,
                })),
            ),
        })
    }
}

fn is_layout_query(path: &ExprPath) -> bool {
    last_name(path) == "size_of" || last_name(path) == "align_of"
}
