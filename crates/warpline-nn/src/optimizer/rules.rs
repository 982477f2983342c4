//! The usual optimisers, with PyTorch's formulas, defaults and names for their moments.

use warpline_array::Array;
use warpline_lang::Real;

use super::{Optimizer, Range, Update};

/// Declares the methods that check and change one setting.
macro_rules! settings {
    ($($(#[$attribute:meta])* $method:ident($($field:ident).+: $range:ident, $what:literal);)*) => {$(
        $(#[$attribute])*
        ///
        /// # Panics
        ///
        /// If the value is out of range.
        #[track_caller]
        pub fn $method(mut self, value: f64) -> Self {
            self.$($field).+ = Range::$range.expect($what, value);
            self
        }
    )*};
}

/// What each rule has.
/// The `name: value` of each field of a struct's `Debug` text, and of the structs within it.
fn plain_fields(text: &str) -> Vec<String> {
    let mut fields = Vec::<String>::new();
    for piece in text.split(", ").filter_map(|piece| piece.trim_end_matches([' ', '}']).rsplit("{ ").next()) {
        match fields.last_mut().filter(|_| !piece.contains(':')) {
            Some(list) => *list += &format!(", {piece}"),
            None => fields.push(piece.to_owned()),
        }
    }
    fields
}

#[derive(Clone, Copy, Debug)]
struct Rates {
    learning_rate: f64,
    weight_decay: f64,
}

impl Rates {
    #[track_caller]
    fn new(learning_rate: f64) -> Self {
        Self { learning_rate: Range::NotNegative.expect("a learning rate", learning_rate), weight_decay: 0.0 }
    }

    /// The gradient with that of the L2 penalty.
    fn penalized<T: Real>(self, update: &Update<'_, T>) -> Array<T> {
        match self.weight_decay {
            decay if decay > 0.0 && update.decays => {
                update.parameter.mul_add(T::from_f64(decay), &update.gradient)
            }
            _ => update.gradient.clone(),
        }
    }
}

macro_rules! rates {
    ($($rule:ident: $decay:literal,)*) => {$(
        impl $rule {
            settings! {
                /// The same with another learning rate.
                with_learning_rate(rates.learning_rate: NotNegative, "a learning rate");
                #[doc = $decay]
                with_weight_decay(rates.weight_decay: NotNegative, "a weight decay");
            }
        }
    )*};
}

rates! {
    Sgd: "The same with this multiple of each parameter added to its gradient.",
    RmsProp: "The same with this multiple of each parameter added to its gradient.",
    AdaGrad: "The same with this multiple of each parameter added to its gradient.",
    AdaDelta: "The same with this multiple of each parameter added to its gradient.",
    Adam: "The same with this multiple of each parameter added to its gradient. [`AdamW`] usually does better.",
    AdamW: "The same with another weight decay than 0.01.",
}

macro_rules! identity {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn learning_rate(&self, _: u64) -> f64 {
            self.rates.learning_rate
        }

        fn __settings(&self, _: &[String]) -> Vec<String> {
            plain_fields(&format!("{self:?}"))
        }
    };
}

/// Moves an average toward a value, and gives it.
fn average<T: Real>(average: &mut Array<T>, value: &Array<T>, kept: f64) -> Array<T> {
    *average = average.mul_add(T::from_f64(kept), value * T::from_f64(1.0 - kept));
    average.clone()
}

/// The moments that are in use, which start at zero.
fn zeros(moments: &[(&'static str, bool)]) -> Vec<(&'static str, f64)> {
    moments.iter().filter(|moment| moment.1).map(|moment| (moment.0, 0.0)).collect()
}

/// Stochastic gradient descent: `p -= rate · g`, or with momentum `b = momentum · b + g` and `p -= rate · b`.
#[doc(alias("Descent", "Momentum", "Nesterov"))]
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sgd {
    rates: Rates,
    momentum: f64,
    dampening: f64,
    looks_ahead: bool,
}

impl Sgd {
    /// With no momentum and no weight decay.
    ///
    /// # Panics
    ///
    /// If the rate is negative or not finite, as for each optimiser.
    #[track_caller]
    pub fn new(learning_rate: f64) -> Self {
        Self { rates: Rates::new(learning_rate), momentum: 0.0, dampening: 0.0, looks_ahead: false }
    }

    settings! {
        /// The same with a momentum below 1, such as 0.9.
        with_momentum(momentum: BelowOne, "a momentum");
    }

    /// The same with this share of each gradient but the first left out of the momentum. The first is that of the parameter's
    /// first step, even if the momentum is switched on later.
    ///
    /// # Panics
    ///
    /// Unless it is from 0 to 1, and 0 with Nesterov's momentum.
    #[track_caller]
    pub fn with_dampening(self, dampening: f64) -> Self {
        Self { dampening: Range::UpToOne.expect("a dampening", dampening), ..self }.checked()
    }

    /// The same with Nesterov's momentum: `p -= rate · (g + momentum · b)`.
    ///
    /// # Panics
    ///
    /// Unless it is over 0 and below 1, and there is no dampening.
    #[track_caller]
    pub fn with_nesterov(self, momentum: f64) -> Self {
        let momentum = Range::Positive.expect("Nesterov's momentum", momentum);
        Self { looks_ahead: true, ..self.with_momentum(momentum) }.checked()
    }

    #[track_caller]
    fn checked(self) -> Self {
        let dampening = self.dampening;
        assert!(
            !self.looks_ahead || dampening == 0.0,
            "Nesterov's momentum takes no dampening, and it is {dampening}"
        );
        self
    }
}

impl Optimizer for Sgd {
    identity!("SGD");

    fn moments(&self) -> Vec<(&'static str, f64)> {
        zeros(&[("momentum_buffer", self.momentum > 0.0)])
    }

    fn factors<T: Real>(&self, count: &Array<u64>, _: &Array<T>) -> Vec<Array<T>> {
        let share = || count.equal(1).if_else(T::ONE, T::from_f64(1.0 - self.dampening));
        (self.dampening > 0.0).then(share).into_iter().collect()
    }

    fn update<T: Real>(&self, update: &mut Update<'_, T>) {
        let (mut direction, momentum) = (self.rates.penalized(update), T::from_f64(self.momentum));
        if let [buffer] = &mut update.moments[..] {
            *buffer =
                buffer.mul_add(momentum, update.factors.iter().fold(direction.clone(), |g, share| g * share));
            direction = if self.looks_ahead { buffer.mul_add(momentum, direction) } else { buffer.clone() };
        }
        update.parameter = &update.parameter - direction * update.rate;
    }
}

/// RMSProp: `v = alpha · v + (1 - alpha) g²`, and `p -= rate · g / (√v + epsilon)`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RmsProp {
    rates: Rates,
    alpha: f64,
    epsilon: f64,
    momentum: f64,
    is_centered: bool,
}

impl RmsProp {
    /// With an `alpha` of 0.99 and an `epsilon` of 1e-8.
    #[track_caller]
    pub fn new(learning_rate: f64) -> Self {
        Self {
            rates: Rates::new(learning_rate),
            alpha: 0.99,
            epsilon: 1e-8,
            momentum: 0.0,
            is_centered: false,
        }
    }

    settings! {
        /// The same with another `alpha` below 1.
        with_alpha(alpha: BelowOne, "RMSProp's alpha");
        /// The same with another `epsilon`.
        with_epsilon(epsilon: NotNegative, "an epsilon");
        /// The same with a momentum below 1.
        with_momentum(momentum: BelowOne, "a momentum");
    }

    /// The same with the gradient's variance in place of `v`.
    pub fn centered(self) -> Self {
        Self { is_centered: true, ..self }
    }
}

impl Optimizer for RmsProp {
    identity!("RMSprop");

    fn moments(&self) -> Vec<(&'static str, f64)> {
        zeros(&[
            ("square_avg", true),
            ("grad_avg", self.is_centered),
            ("momentum_buffer", self.momentum > 0.0),
        ])
    }

    fn update<T: Real>(&self, update: &mut Update<'_, T>) {
        let gradient = self.rates.penalized(update);
        let mut spread = average(&mut update.moments[0], &gradient.square(), self.alpha);
        if self.is_centered {
            // Rounding can make the difference negative once a gradient has long been the same.
            spread =
                (spread - average(&mut update.moments[1], &gradient, self.alpha).square()).maximum(T::ZERO);
        }
        let mut direction = gradient / (spread.sqrt() + T::from_f64(self.epsilon));
        if let Some(buffer) = update.moments.last_mut().filter(|_| self.momentum > 0.0) {
            direction = buffer.mul_add(T::from_f64(self.momentum), direction);
            *buffer = direction.clone();
        }
        update.parameter = &update.parameter - direction * update.rate;
    }
}

/// AdaGrad: `s += g²`, and `p -= rate · g / (√s + epsilon)`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AdaGrad {
    rates: Rates,
    rate_decay: f64,
    initial_sum: f64,
    epsilon: f64,
}

impl AdaGrad {
    /// With an `epsilon` of 1e-10.
    #[track_caller]
    pub fn new(learning_rate: f64) -> Self {
        Self { rates: Rates::new(learning_rate), rate_decay: 0.0, initial_sum: 0.0, epsilon: 1e-10 }
    }

    settings! {
        /// The same with the rate divided by `1 + value · n` after `n` updates.
        #[doc(alias = "lr_decay")]
        with_rate_decay(rate_decay: NotNegative, "AdaGrad's decay of the rate");
        /// The same with `s` starting from another value than 0.
        #[doc(alias = "initial_accumulator_value")]
        with_initial_sum(initial_sum: NotNegative, "AdaGrad's initial sum");
        /// The same with another `epsilon`.
        with_epsilon(epsilon: NotNegative, "an epsilon");
    }
}

impl Optimizer for AdaGrad {
    identity!("Adagrad");

    fn moments(&self) -> Vec<(&'static str, f64)> {
        vec![("sum", self.initial_sum)]
    }

    fn factors<T: Real>(&self, count: &Array<u64>, rate: &Array<T>) -> Vec<Array<T>> {
        vec![rate / (count - 1).cast::<T>().mul_add(T::from_f64(self.rate_decay), T::ONE)]
    }

    fn update<T: Real>(&self, update: &mut Update<'_, T>) {
        let gradient = self.rates.penalized(update);
        update.moments[0] = gradient.mul_add(&gradient, &update.moments[0]);
        let direction = gradient / (update.moments[0].sqrt() + T::from_f64(self.epsilon));
        update.parameter = &update.parameter - direction * &update.factors[0];
    }
}

/// AdaDelta: `d = g · √(u + epsilon) / √(v + epsilon)` and `p -= rate · d`, with running averages `v` of `g²` and `u` of `d²`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AdaDelta {
    rates: Rates,
    rho: f64,
    epsilon: f64,
}

impl AdaDelta {
    /// With a `rho` of 0.9 and an `epsilon` of 1e-6. The usual rate is 1.
    #[track_caller]
    pub fn new(learning_rate: f64) -> Self {
        Self { rates: Rates::new(learning_rate), rho: 0.9, epsilon: 1e-6 }
    }

    settings! {
        /// The same with another share of the averages that each step keeps.
        with_rho(rho: UpToOne, "AdaDelta's rho");
        /// The same with another `epsilon`, without which it would never move.
        with_epsilon(epsilon: Positive, "AdaDelta's epsilon");
    }
}

impl Optimizer for AdaDelta {
    identity!("Adadelta");

    fn moments(&self) -> Vec<(&'static str, f64)> {
        vec![("square_avg", 0.0), ("acc_delta", 0.0)]
    }

    fn update<T: Real>(&self, update: &mut Update<'_, T>) {
        let (gradient, epsilon) = (self.rates.penalized(update), T::from_f64(self.epsilon));
        let squares = average(&mut update.moments[0], &gradient.square(), self.rho);
        let direction = ((&update.moments[1] + epsilon) / (squares + epsilon)).sqrt() * gradient;
        let _ = average(&mut update.moments[1], &direction.square(), self.rho);
        update.parameter = &update.parameter - direction * update.rate;
    }
}

/// What [`Adam`] and [`AdamW`] have in common.
#[derive(Clone, Copy, Debug)]
struct Averages {
    betas: [f64; 2],
    epsilon: f64,
    keeps_greatest: bool,
}

impl Averages {
    const USUAL: Self = Self { betas: [0.9, 0.999], epsilon: 1e-8, keeps_greatest: false };

    fn factors<T: Real>(self, count: &Array<u64>, rate: &Array<T>) -> Vec<Array<T>> {
        // In `f32`, `1 - 0.999ⁿ` as written would have only four good digits.
        let [first, second] = self.betas.map(|beta| -(count.cast::<T>() * T::from_f64(beta.ln())).exp_m1());
        vec![rate / first, second.rsqrt()]
    }

    fn update<T: Real>(self, update: &mut Update<'_, T>, gradient: &Array<T>) {
        let mean = average(&mut update.moments[0], gradient, self.betas[0]);
        let mut squares = average(&mut update.moments[1], &gradient.square(), self.betas[1]);
        if let Some(greatest) = update.moments.get_mut(2) {
            squares = greatest.maximum(squares);
            *greatest = squares.clone();
        }
        let spread = squares.sqrt().mul_add(&update.factors[1], T::from_f64(self.epsilon));
        update.parameter = &update.parameter - mean / spread * &update.factors[0];
    }
}

macro_rules! adam {
    ($(#[$attribute:meta])* $rule:ident $name:literal, $decay:literal, |$own:ident, $update:ident| $gradient:expr) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug)]
        #[must_use]
        pub struct $rule {
            rates: Rates,
            averages: Averages,
        }

        impl $rule {
            /// With betas of 0.9 and 0.999, and an `epsilon` of 1e-8.
            #[track_caller]
            pub fn new(learning_rate: f64) -> Self {
                Self { rates: Rates { weight_decay: $decay, ..Rates::new(learning_rate) }, averages: Averages::USUAL }
            }

            /// The same with other shares of the averages of `g` and `g²` that each step keeps.
            ///
            /// # Panics
            ///
            /// Unless each is at least 0 and below 1.
            #[track_caller]
            pub fn with_betas(mut self, first: f64, second: f64) -> Self {
                self.averages.betas =
                    [Range::BelowOne.expect("Adam's first beta", first), Range::BelowOne.expect("Adam's second beta", second)];
                self
            }

            settings! {
                /// The same with another `epsilon`.
                with_epsilon(averages.epsilon: NotNegative, "an epsilon");
            }

            /// The same with the greatest average of `g²` so far in place of the latest.
            pub fn with_amsgrad(mut self) -> Self {
                self.averages.keeps_greatest = true;
                self
            }
        }

        impl Optimizer for $rule {
            identity!($name);

            fn moments(&self) -> Vec<(&'static str, f64)> {
                zeros(&[("exp_avg", true), ("exp_avg_sq", true), ("max_exp_avg_sq", self.averages.keeps_greatest)])
            }

            fn factors<T: Real>(&self, count: &Array<u64>, rate: &Array<T>) -> Vec<Array<T>> {
                self.averages.factors(count, rate)
            }

            fn update<T: Real>(&$own, $update: &mut Update<'_, T>) {
                let gradient = $gradient;
                $own.averages.update($update, &gradient);
            }
        }
    };
}

adam! {
    /// Adam: `p -= rate · m / (√v + epsilon)`, with running averages `m` of `g` and `v` of `g²`, corrected for their start at 0.
    Adam "Adam", 0.0, |self, update| self.rates.penalized(update)
}

adam! {
    /// [`Adam`] with a weight decay that bypasses the averages: each step first takes `rate · decay · p` off `p`.
    /// That includes a parameter that the loss does not reach, unless it is frozen.
    AdamW "AdamW", 0.01, |self, update| {
        if update.decays {
            update.parameter = &update.parameter - &update.parameter * T::from_f64(self.rates.weight_decay) * update.rate;
        }
        update.gradient.clone()
    }
}
