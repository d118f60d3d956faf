//! Evaluates a selector on a device, in the CEL environment that Kubernetes gives selectors.

/// Implements what CEL needs of a type that expressions can only compare and pass to functions.
macro_rules! opaque_value {
    ($value:ty, $name:literal) => {
        impl cel::common::value::Val for $value {
            fn get_type(&self) -> &cel::common::types::Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static cel::common::types::Type {
                use cel::common::types::{Kind, Type};
                static TYPE: Type = Type::simple_type(Kind::Opaque, $name);
                &TYPE
            }

            fn equals(&self, other: &dyn cel::common::value::Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn cel::common::value::Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn std::any::Any> {
                Some(self)
            }
        }

        impl cel::common::value::StaticVal for $value {}

        fn compare_to(this: &$value, other: &$value) -> cel::common::types::CelInt {
            (this.cmp(other) as i64).into()
        }

        fn is_greater_than(this: &$value, other: &$value) -> cel::common::types::CelBool {
            (this > other).into()
        }

        fn is_less_than(this: &$value, other: &$value) -> cel::common::types::CelBool {
            (this < other).into()
        }
    };
}

mod quantity;
mod variable;
mod version;

use std::{
    fmt::Display,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use cel::{
    Context, DeclarationError, Env, ExecutionError, IdedExpr, RuntimeOptions, Value,
    common::ast::{EntryExpr, Expr, MapExpr, StructExpr},
    extensions,
};

use super::{Device, OutOfSteps};

/// What an evaluation counts as, apart from the expression's length.
const STEPS_PER_EVALUATION: usize = 200;
/// The most steps for one device. Each byte of the expression counts as one, and again for each turn of a loop.
const COST_LIMIT: usize = 1_000_000;
const PARSER_STACK_BYTES: usize = 64 << 20;
/// Evaluation recurses once for each level of an expression, on the planner's own stack.
const MAX_DEPTH: usize = 100;
const MAX_ERROR_CHARS: usize = 200;

static ENVIRONMENT: LazyLock<Arc<Env>> =
    LazyLock::new(|| Arc::new(environment().expect("the declarations are constants")));

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    extensions::bindings(&mut env)?;
    extensions::lists(&mut env)?;
    extensions::network(&mut env)?;
    extensions::sets(&mut env)?;
    extensions::strings(&mut env)?;
    extensions::two_var_comprehensions(&mut env)?;
    quantity::declare(&mut env)?;
    version::declare(&mut env)?;
    env.set_options(RuntimeOptions::default().with_interrupt_check_frequency(1));
    Ok(env)
}

pub(super) struct Program {
    compiled: cel::Program,
    length: usize,
}

impl Program {
    pub(super) fn compile(text: &str) -> Result<Self, Arc<str>> {
        // The parser recurses many times for each level of nesting, and anyone who may create a claim writes its input.
        let parsed = thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parser = parser.spawn_scoped(scope, || parse(text)).map_err(brief)?;
            parser.join().unwrap_or_else(|_| Err("it cannot be parsed".into()))
        });
        Ok(Self { compiled: parsed?, length: text.len() })
    }

    /// Whether no selector can tell the two devices apart.
    pub(super) fn sees_alike(a: &Device, b: &Device) -> bool {
        a.attributes == b.attributes
            && a.capacity == b.capacity
            && a.allow_multiple_allocations == b.allow_multiple_allocations
    }

    /// The selector's answer for a device, or why it has none.
    pub(super) fn selects(
        &self,
        driver: &str,
        device: &Device,
        steps: &mut usize,
    ) -> Result<Result<bool, Arc<str>>, OutOfSteps> {
        let cost = AtomicUsize::new(STEPS_PER_EVALUATION + self.length);
        let count_turn = || cost.fetch_add(self.length, Ordering::Relaxed) > COST_LIMIT;
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.set_interrupt(&count_turn);
        context.add_variable_as_val("device", variable::device(driver, device));
        let verdict = match self.compiled.execute(&context) {
            Ok(Value::Bool(is_selected)) => Ok(is_selected),
            Ok(_) => Err("its result is not true or false".into()),
            Err(ExecutionError::Interrupted) => Err("it takes too many steps".into()),
            Err(error) => Err(brief(error)),
        };
        OutOfSteps::spend(steps, cost.load(Ordering::Relaxed)).map(|()| verdict)
    }
}

fn parse(text: &str) -> Result<cel::Program, Arc<str>> {
    let program = ENVIRONMENT.compile(text).map_err(brief)?;
    if depth(program.expression()) > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} deep").into());
    }
    Ok(program)
}

fn depth(expression: &IdedExpr) -> usize {
    let operands: Vec<&IdedExpr> = match &expression.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(it) => {
            vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(MapExpr { entries }) | Expr::Struct(StructExpr { entries, .. }) => (entries.iter())
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(it) => vec![&it.key, &it.value],
                EntryExpr::StructField(it) => vec![&it.value],
            })
            .collect(),
        Expr::Select(select) => vec![&select.operand],
        _ => Vec::new(),
    };
    1 + operands.into_iter().map(depth).max().unwrap_or(0)
}

/// The start of an error's first line. The rest may repeat the whole expression.
fn brief(error: impl Display) -> Arc<str> {
    error.to_string().chars().take_while(|c| *c != '\n').take(MAX_ERROR_CHARS).collect::<String>().into()
}
