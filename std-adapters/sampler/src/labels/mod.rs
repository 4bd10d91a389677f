//! Keys and values that a program attaches to its samples.

pub(crate) mod encoding;
mod thread;

use std::{fmt, future, marker::PhantomData, mem, pin::pin, sync::Arc};

use sigring_probe::labels::OVERFLOW;

/// Keys and values, such as an endpoint or a trace id, for the samples of a scope or a future. They
/// reach the profile of a [`Sampler`](crate::Sampler), and that of `sigring record`.
///
/// ```
/// use sigring_sampler::Labels;
///
/// let login = Labels::new([("endpoint", "/login")]);
/// login.scope(|| {
///     let _query = Labels::new([("table", "users")]).enter();
///     // A sample here has both labels.
/// });
/// ```
///
/// Scopes nest, and an inner value hides an outer one of the same key. Those that a thread is in may
/// take 1,024 bytes together: each label its text and two bytes, rounded up to eight. Past that, its
/// samples have no labels, and the profile's coverage says so.
///
/// Entering copies the labels, with no system call, allocation or lock, on a thread that has made or
/// entered any before. Nothing outlives the scope. A clone shares its text. **Not for handlers.**
#[derive(Clone, Default)]
pub struct Labels {
    words: Arc<[u64]>,
}

impl Labels {
    /// A key or a value is cut after 255 bytes.
    pub fn new(labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        // So that this thread's first scope is as cheap as the others.
        thread::stack();
        let mut words = Vec::new();
        for (key, value) in labels {
            encoding::encode(&mut words, key.as_ref(), value.as_ref());
        }
        Self { words: words.into() }
    }

    /// Those of the scopes that the calling thread is in. A new thread or task starts with none, so
    /// hand it these.
    pub fn current() -> Self {
        let words = thread::claimed().into_iter().flat_map(|stack| stack.words());
        encoding::decode(words).map_or_else(|| Self { words: [OVERFLOW].into() }, Self::new)
    }

    /// Labels the calling thread's samples until the result is dropped. Do not hold that across an
    /// `await`, where other tasks run: use [`instrument`](Self::instrument).
    #[inline]
    pub fn enter(&self) -> LabelScope {
        LabelScope::from_raw(thread::stack().map_or(usize::MAX, |stack| stack.push(&self.words)))
    }

    /// Labels the samples of `work`.
    #[inline]
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _scope = self.enter();
        work()
    }

    /// Labels the samples of `future`, on whichever thread polls it.
    pub async fn instrument<F: Future>(self, future: F) -> F::Output {
        let mut future = pin!(future);
        future::poll_fn(|context| self.scope(|| future.as_mut().poll(context))).await
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = encoding::decode(self.words.iter().copied());
        formatter.debug_map().entries(labels.unwrap_or_default()).finish()
    }
}

/// What [`Labels::enter`] returns. Dropping it leaves the scope, and any that are still open inside it.
#[must_use = "the labels last only as long as this"]
#[derive(Debug)]
pub struct LabelScope {
    /// Stands for the labels that the thread had before.
    token: usize,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl LabelScope {
    /// Keeps the scope open, for a caller in another language.
    #[doc(hidden)]
    pub fn into_raw(self) -> usize {
        mem::ManuallyDrop::new(self).token
    }

    /// The scope that [`into_raw`](Self::into_raw) kept open on this thread. Any other number can
    /// only end scopes early.
    #[doc(hidden)]
    #[inline]
    pub fn from_raw(raw: usize) -> Self {
        Self { token: raw, _stays_on_its_thread: PhantomData }
    }
}

impl Drop for LabelScope {
    #[inline]
    fn drop(&mut self) {
        thread::claimed().inspect(|stack| stack.pop_to(self.token));
    }
}
