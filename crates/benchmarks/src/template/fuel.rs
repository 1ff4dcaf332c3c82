//! Bounds the memory of a template, which may come from a stranger's bundle.
//!
//! minijinja charges fuel for text, but not for a list that repeats or shares its items: forty times
//! `a = a + a` costs next to nothing and makes a trillion of them. So a template is compiled with
//! the filter [`charge`] after every value that it reads or makes, which pays for the whole value.

use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Stmt};
use minijinja::machinery::parse;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

/// What any rendering gets. The built-in prompts take a few hundred, besides their variables.
const BASE_FUEL: u64 = 200_000;
/// minijinja's rate. A step costs one fuel too.
const BYTES_PER_FUEL: u64 = 64;
/// Printing a variable in a block costs six times its size, and each filter on it eight or more.
const COPIES_OF_VARIABLES: u64 = 128;
const MAX_COPIED_BYTES: u64 = 256 << 20;
/// Text in a list is printed with escapes, of up to this many bytes for one.
const MAX_ESCAPE_LEN: u64 = 6;
const MAX_DEPTH: usize = 32;

/// The fuel for one rendering with these variables.
pub(super) fn allowance(variables: &serde_json::Value) -> u64 {
    let copied = text_bytes(variables).saturating_mul(COPIES_OF_VARIABLES);
    BASE_FUEL + copied.min(MAX_COPIED_BYTES) / BYTES_PER_FUEL
}

fn text_bytes(value: &serde_json::Value) -> u64 {
    match value {
        serde_json::Value::Array(items) => items.iter().map(text_bytes).sum(),
        serde_json::Value::Object(fields) => fields.values().map(text_bytes).sum(),
        other => other.as_str().map_or(0, |text| text.len() as u64),
    }
}

/// The filter. It gives its value back, and a lazy list as a plain one, since those can nest unseen.
pub(super) fn charge(state: &State, mut value: Value) -> Result<Value, Error> {
    if value.kind() == ValueKind::Iterable {
        let items = value.try_iter()?.map(|item| state.consume_fuel(1).map(|()| item));
        value = Value::from(items.collect::<Result<Vec<_>, _>>()?);
    }
    charge_at(state, &value, 0).map(|()| value)
}

fn charge_at(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    // minijinja itself charges for text that is given to a filter, unless it is inside something.
    let bytes = value.as_str().filter(|_| depth > 0).map_or(0, str::len) as u64;
    state.consume_fuel(1 + bytes * MAX_ESCAPE_LEN / BYTES_PER_FUEL)?;
    let Some(object) = value.as_object() else { return Ok(()) };
    let refuse = |why: String| Err(Error::new(ErrorKind::InvalidOperation, why));
    // These two can grow after they have been paid for.
    if ["::Namespace", "::Loop"].iter().any(|name| object.type_name().ends_with(name)) {
        return refuse("a namespace or `loop` can be used only by its attributes".into());
    }
    if depth == MAX_DEPTH {
        return refuse(format!("lists nest more than {MAX_DEPTH} deep"));
    }
    for item in object.try_iter().into_iter().flatten() {
        if value.kind() == ValueKind::Map {
            charge_at(state, &value.get_item(&item)?, depth + 1)?;
        }
        charge_at(state, &item, depth + 1)?;
    }
    Ok(())
}

/// The source with the filter written in. Every line keeps its number.
pub(super) fn metered(source: &str, syntax: SyntaxConfig) -> Result<String, Error> {
    let mut meter = Meter { source, insertions: Vec::new() };
    meter.statements(&[parse(source, "template", syntax)?])?;
    // Stable, so that where two expressions end together the inner one is closed first.
    meter.insertions.sort_by_key(|(offset, _)| *offset);
    let (mut metered, mut copied) = (String::new(), 0);
    for (offset, text) in meter.insertions {
        metered.extend([&source[copied..offset], text]);
        copied = offset;
    }
    Ok(metered + &source[copied..])
}

struct Meter<'a> {
    source: &'a str,
    insertions: Vec<(usize, &'static str)>,
}

impl Meter<'_> {
    fn statements(&mut self, statements: &[Stmt<'_>]) -> Result<(), Error> {
        for statement in statements {
            let (expressions, bodies): (Vec<&Expr>, &[&[Stmt]]) = match statement {
                Stmt::Template(it) => (vec![], &[&it.children]),
                Stmt::Block(it) => (vec![], &[&it.body]),
                Stmt::EmitRaw(_) => (vec![], &[]),
                Stmt::EmitExpr(it) => (vec![&it.expr], &[]),
                Stmt::IfCond(it) => (vec![&it.expr], &[&it.true_body, &it.false_body]),
                Stmt::ForLoop(it) => {
                    (it.filter_expr.iter().chain([&it.iter]).collect(), &[&it.body, &it.else_body])
                }
                Stmt::Set(it) => match (&it.target, &it.expr) {
                    // This is how a namespace is made. Any other result is paid for when it is read.
                    (Expr::Var(_), Expr::Call(_)) => (operands(&it.expr), &[]),
                    _ => (vec![&it.expr], &[]),
                },
                Stmt::SetBlock(it) => (it.filter.iter().collect(), &[&it.body]),
                Stmt::WithBlock(it) => {
                    (it.assignments.iter().map(|(_, value)| value).collect(), &[&it.body])
                }
                Stmt::FilterBlock(it) => (vec![&it.filter], &[&it.body]),
                Stmt::AutoEscape(it) => (vec![&it.enabled], &[&it.body]),
                Stmt::Macro(it) => (it.defaults.iter().collect(), &[&it.body]),
                _ => {
                    let why = "a prompt cannot use `call`, `do` or another template";
                    return Err(Error::new(ErrorKind::InvalidOperation, why));
                }
            };
            for expression in expressions {
                self.expression(expression);
            }
            bodies.iter().try_for_each(|body| self.statements(body))?;
        }
        Ok(())
    }

    fn expression(&mut self, expression: &Expr<'_>) {
        for operand in operands(expression) {
            self.expression(operand);
        }
        let span = expression.span();
        let (start, end) = (span.start_offset as usize, span.end_offset as usize);
        match expression {
            Expr::BinOp(it) if matches!(it.op, BinOpKind::Mul) => {
                self.insertions.extend([(start, "("), (end, ")|charge")]);
            }
            // These give no more than their operands, which have been paid for.
            Expr::BinOp(_)
            | Expr::UnaryOp(_)
            | Expr::Compare(_)
            | Expr::IfExpr(_)
            | Expr::Const(_)
            | Expr::Test(_) => {}
            // Of `a.b[0]`, only the part that is taken is paid for.
            _ if self.source[end..].trim_start().starts_with(['.', '[', '(']) => {}
            _ => self.insertions.push((end, "|charge")),
        }
    }
}

fn operands<'a>(expression: &'a Expr<'a>) -> Vec<&'a Expr<'a>> {
    let arguments = |arguments: &'a [CallArg<'a>]| {
        arguments.iter().map(|argument| match argument {
            CallArg::Pos(it)
            | CallArg::Kwarg(_, it)
            | CallArg::PosSplat(it)
            | CallArg::KwargSplat(it) => it,
        })
    };
    match expression {
        Expr::Var(_) | Expr::Const(_) => vec![],
        Expr::UnaryOp(it) => vec![&it.expr],
        Expr::GetAttr(it) => vec![&it.expr],
        Expr::GetItem(it) => vec![&it.expr, &it.subscript_expr],
        Expr::BinOp(it) => vec![&it.left, &it.right],
        Expr::Slice(it) => {
            [&it.start, &it.stop, &it.step].into_iter().flatten().chain([&it.expr]).collect()
        }
        Expr::Compare(it) => it.ops.iter().map(|op| &op.expr).chain([&it.expr]).collect(),
        Expr::IfExpr(it) => it.false_expr.iter().chain([&it.test_expr, &it.true_expr]).collect(),
        Expr::Filter(it) => arguments(&it.args).chain(&it.expr).collect(),
        Expr::Test(it) => arguments(&it.args).chain([&it.expr]).collect(),
        Expr::Call(it) => arguments(&it.args).chain([&it.expr]).collect(),
        Expr::List(it) => it.items.iter().collect(),
        Expr::Tuple(it) => it.items.iter().collect(),
        Expr::Map(it) => it.keys.iter().chain(&it.values).collect(),
    }
}
