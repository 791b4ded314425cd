//! One running copy of a policy. After any fault it must be dropped.

use backstop_driver::terminal::printable;
use backstop_engine::text::shorten;
use backstop_engine::{Case, Message, RedriveVerdict, State, Timestamp, Verdict};
use backstop_rules::Header;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Lift, Lower, TypedFunc};
use wasmtime::{Store, Trap};

use super::contract::{self, wit};
use super::limits::{MAX_FUEL, MAX_REASON_BYTES, MAX_REPLY_BYTES, Memory};
use super::{Code, Interrupt};
use crate::{Decoding, Fault, Info};

type Classify =
    TypedFunc<(wit::Failure<'static>, wit::Message<'static>, wit::History<'static>), (Option<wit::Verdict>,)>;
type RedriveFilter = TypedFunc<(wit::DeadLetter<'static>,), (wit::RedriveVerdict,)>;

pub(crate) struct Instance {
    store: Store<Memory>,
    describe: TypedFunc<(), (wit::Info,)>,
    classify: Option<Classify>,
    redrive_filter: Option<RedriveFilter>,
    /// None for a code policy.
    rules: Option<Header>,
    fuel_used: u64,
}

impl Instance {
    /// Starts `code` and hands it its settings, all on the fuel of one call.
    pub(crate) fn new(
        code: &Code,
        settings: &[u8],
        rules: Option<Header>,
        interrupt: &Interrupt,
    ) -> Result<Self, Fault> {
        let mut store = Store::new(code.linked.engine(), Memory::default());
        store.limiter(|memory| memory);
        interrupt.watch(&mut store);
        store.set_hostcall_fuel(MAX_REPLY_BYTES);
        store.set_max_component_handles(10_000);
        store.set_fuel(MAX_FUEL).map_err(fault)?;
        let instance = code.linked.instantiate(&mut store).map_err(fault)?;

        if let Some(index) = &code.configure {
            let configure = typed::<(&[u8],), (Result<(), String>,)>(&mut store, instance, "configure", index)?;
            if let (Err(mut why),) = configure.call(&mut store, (settings,)).map_err(fault)? {
                shorten(&mut why, MAX_REASON_BYTES);
                return Err(Fault::Settings(printable(&why).into()));
            }
        }
        Ok(Self {
            describe: typed(&mut store, instance, "describe", &code.describe)?,
            classify: code.classify.map(|index| typed(&mut store, instance, "classify", &index)).transpose()?,
            redrive_filter: (code.redrive_filter.map(|index| typed(&mut store, instance, "redrive-filter", &index)))
                .transpose()?,
            store,
            rules,
            fuel_used: 0,
        })
    }

    /// The fuel that the last call used.
    pub(crate) fn fuel_used(&self) -> u64 {
        self.fuel_used
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.store.data().bytes
    }

    pub(crate) fn describe(&mut self) -> Result<Info, Fault> {
        contract::info(self.call(self.describe, (), MAX_FUEL)?)
    }

    pub(crate) fn classify(&mut self, case: &Case, fuel: u64) -> Result<Option<Verdict>, Fault> {
        let classify = self.classify.ok_or(Fault::NotExported("classify"))?;
        let (causes, attributes) = (contract::causes(&case.failure, self.rules), contract::attributes(&case.message));
        let stack = contract::stack(&case.failure).filter(|_| self.reads_stack());
        let facts = contract::facts(&case.message);
        let extras = contract::extras(stack, &facts);
        let arguments = (
            contract::failure(&case.failure, &causes),
            contract::message(&case.message, &case.message.queue, &attributes),
            contract::history(&case.history, (!extras.is_empty()).then_some(&extras)),
        );
        self.call(classify, arguments, fuel)?.map(|verdict| contract::verdict(verdict, self.rules)).transpose()
    }

    pub(crate) fn redrive_filter(
        &mut self,
        message: &Message,
        source: &str,
        now: Timestamp,
    ) -> Result<RedriveVerdict, Fault> {
        let redrive_filter = self.redrive_filter.ok_or(Fault::NotExported("redrive-filter"))?;
        // On a copy or a replay that the queue itself moved, the context tells of an earlier failure.
        let parked = message.context.as_deref().filter(|context| context.state == State::Dead);
        let error = parked.and_then(|context| context.error.as_ref());
        let causes = error.map(|error| contract::causes(error, self.rules)).unwrap_or_default();
        let attributes = contract::attributes(message);
        let stack = error.and_then(contract::stack).filter(|_| self.reads_stack());
        let mut facts = contract::facts(message);
        let mut shown = contract::message(message, source, &attributes);
        let decoded = Decoding::of(shown.body, Decoding::POLICY_LIMIT).text;
        match &decoded {
            // Rules cannot decode. Code can, and may repair the body, so it keeps the exact bytes.
            Some(decoded) if self.rules.is_some() => shown.body = decoded.as_bytes(),
            Some(decoded) => facts.push(("decoded-body", decoded.clone())),
            None => {}
        }
        let extras = contract::extras(stack, &facts);
        let letter = wit::DeadLetter {
            message: shown,
            context: parked.map(|context| contract::context(context, &causes)),
            age: contract::millis(now.since(message.first_sent_at())),
            redrives: message.redrives(),
            extras: (!extras.is_empty()).then_some(&extras),
        };
        contract::redrive_verdict(self.call(redrive_filter, (letter,), MAX_FUEL)?)
    }

    /// Rules that do not look at the stack are spared the copy.
    fn reads_stack(&self) -> bool {
        self.rules.is_none_or(|rules| rules.reads_stack)
    }

    fn call<P, R>(&mut self, function: TypedFunc<P, (R,)>, arguments: P, fuel: u64) -> Result<R, Fault>
    where
        P: ComponentNamedList + Lower,
        R: Lift + 'static,
    {
        self.store.set_fuel(fuel).map_err(fault)?;
        let reply = function.call(&mut self.store, arguments);
        self.fuel_used = fuel.saturating_sub(self.store.get_fuel().map_err(fault)?);
        Ok(reply.map_err(fault)?.0)
    }
}

fn typed<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
    store: &mut Store<Memory>,
    instance: wasmtime::component::Instance,
    name: &'static str,
    index: &ComponentExportIndex,
) -> Result<TypedFunc<P, R>, Fault> {
    instance.get_typed_func(store, index).map_err(|error| Fault::WrongType(name, root_cause(&error)))
}

fn fault(error: wasmtime::Error) -> Fault {
    match (error.downcast_ref::<Fault>(), error.downcast_ref::<Trap>()) {
        (Some(fault), _) => fault.clone(),
        (_, Some(Trap::OutOfFuel)) => Fault::OutOfFuel,
        (_, Some(Trap::StackOverflow)) => Fault::StackOverflow,
        (_, Some(Trap::UnreachableCodeReached)) => Fault::Trap("it panicked or threw an exception".into()),
        (_, Some(trap)) => Fault::Trap(trap.to_string()),
        // wasmtime does not export this error's type.
        _ if root_cause(&error).contains("fuel allocated for hostcalls") => {
            Fault::BadReply(format!("it is over {} MiB", MAX_REPLY_BYTES >> 20))
        }
        _ => Fault::Trap(root_cause(&error)),
    }
}

fn root_cause(error: &wasmtime::Error) -> String {
    printable(&error.root_cause().to_string()).into()
}
