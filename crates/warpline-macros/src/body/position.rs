//! Where an expression starts.

use proc_macro2::Span;
use syn::Expr;
use syn::spanned::Spanned;

/// The span of the first token. `Spanned` gives the same, but prints the whole expression to find it,
/// and a body would be printed again at every level.
pub fn start(expression: &Expr) -> Span {
    macro_rules! forms {
        ($($form:ident($it:ident) $(if $condition:expr)? => $span:expr,)*) => {
            match expression {
                $(Expr::$form($it) if $it.attrs.is_empty() $(&& $condition)? => $span,)*
                _ => expression.span(),
            }
        };
    }
    forms! {
        Assign(it) => start(&it.left),
        Binary(it) => start(&it.left),
        Call(it) => start(&it.func),
        Cast(it) => start(&it.expr),
        Field(it) => start(&it.base),
        Index(it) => start(&it.expr),
        MethodCall(it) => start(&it.receiver),
        Array(it) => it.bracket_token.span.join(),
        Block(it) if it.label.is_none() => it.block.brace_token.span.join(),
        ForLoop(it) if it.label.is_none() => it.for_token.span,
        If(it) => it.if_token.span,
        Match(it) => it.match_token.span,
        Paren(it) => it.paren_token.span.join(),
        Reference(it) => it.and_token.span,
        Return(it) => it.return_token.span,
        Tuple(it) => it.paren_token.span.join(),
        Unary(it) => it.op.span(),
        While(it) if it.label.is_none() => it.while_token.span,
    }
}
