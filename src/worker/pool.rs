//! The pool of workers for one GPU, which the run's threads share.
//!
//! A CUDA context takes as long to create as hundreds of small trials take to run, and the contexts on one GPU only
//! take turns. So threads queue for the existing GPU workers, and a worker is added only when the queue stands still.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Request, START_LIMIT, Worker};
use crate::engine::Engine;
use crate::plan::Plan;

/// Roughly how long a context takes to create. A queue that stands still for this long gets another worker.
const CONTEXT_START_TIME: Duration = Duration::from_millis(300);

pub type Variables = Vec<(&'static str, String)>;

pub struct WorkerPool {
    variables: Variables,
    idle: Mutex<Idle>,
    has_moved: Condvar,
}

struct Idle {
    cpu: Vec<Worker>,
    gpu: Vec<Worker>,
    /// A worker that is creating its context, and that no thread has asked for yet.
    early: Option<Worker>,
    gpu_lent: usize,
    /// When the queue last moved. This is `None` while a worker is being added.
    moved_at: Option<Instant>,
}

/// A worker that is borrowed for one request. It is killed unless it is given back.
pub struct Lease<'a> {
    worker: Worker,
    /// The pool that the worker returns to. Host code keeps state, so its worker is never reused.
    home: Option<(Engine, &'a WorkerPool)>,
    _guard: Option<GpuLeaseGuard<'a>>,
}

/// Counts a GPU worker as lent until it is back or lost.
struct GpuLeaseGuard<'a>(&'a WorkerPool);

/// The environment for a worker that runs only kernels, on one stream. A context with one hardware queue is created
/// sooner than one with eight.
pub fn with_one_stream(variables: Variables) -> Variables {
    [variables, vec![("CUDA_DEVICE_MAX_CONNECTIONS", "1".into())]].concat()
}

impl WorkerPool {
    /// `early` is a running worker, which creates its context while the trials are being built.
    pub fn new(variables: Variables, mut early: Option<Worker>) -> WorkerPool {
        early.iter_mut().for_each(|worker| worker.send(&Request::Open));
        let idle = Idle { cpu: Vec::new(), gpu: Vec::new(), early, gpu_lent: 0, moved_at: Some(Instant::now()) };
        WorkerPool { variables, idle: idle.into(), has_moved: Condvar::new() }
    }

    pub fn lend(&self, engine: Engine, plan: &Plan) -> io::Result<Lease<'_>> {
        let start = || Worker::start(None, self.variables.clone());
        let home = Some((engine, self));
        match engine {
            _ if plan.has_host_code() => Ok(Lease { worker: start()?, home: None, _guard: None }),
            Engine::Cpu => {
                let idle = pop_live(&mut self.lock().cpu);
                Ok(Lease { worker: idle.map_or_else(start, Ok)?, home, _guard: None })
            }
            Engine::Gpu => self.queue().map(|(worker, guard)| Lease { worker, home, _guard: Some(guard) }),
        }
    }

    /// Ends all idle workers, which frees their memory.
    pub fn shut_down(&self) {
        let mut idle = self.lock();
        (idle.cpu, idle.gpu, idle.early) = Default::default();
    }

    fn lock(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn queue(&self) -> io::Result<(Worker, GpuLeaseGuard<'_>)> {
        let mut idle = self.lock();
        loop {
            if let Some(worker) = pop_live(&mut idle.gpu) {
                (idle.gpu_lent, idle.moved_at) = (idle.gpu_lent + 1, idle.moved_at.map(|_| Instant::now()));
                return Ok((worker, GpuLeaseGuard(self)));
            }
            let time_left =
                idle.moved_at.map_or(CONTEXT_START_TIME, |at| CONTEXT_START_TIME.saturating_sub(at.elapsed()));
            if idle.gpu_lent == 0 || time_left.is_zero() {
                break;
            }
            idle = self.has_moved.wait_timeout(idle, time_left).unwrap_or_else(PoisonError::into_inner).0;
        }
        (idle.gpu_lent, idle.moved_at) = (idle.gpu_lent + 1, None);
        let (early, guard) = (idle.early.take(), GpuLeaseGuard(self));
        drop(idle);
        let worker = self.opened(early);
        self.lock().moved_at = Some(Instant::now());
        Ok((worker?, guard))
    }

    fn opened(&self, early: Option<Worker>) -> io::Result<Worker> {
        let start = || -> io::Result<Worker> {
            let mut worker = Worker::start(None, with_one_stream(self.variables.clone()))?;
            worker.send(&Request::Open);
            Ok(worker)
        };
        let mut worker = early.filter(Worker::is_alive).map_or_else(start, Ok)?;
        let _its_job_meets_any_failure = worker.receive(START_LIMIT);
        Ok(worker)
    }
}

/// Skips the workers that were killed while idle, so that no trial is blamed for that.
fn pop_live(idle: &mut Vec<Worker>) -> Option<Worker> {
    std::iter::from_fn(|| idle.pop()).find(Worker::is_alive)
}

impl Lease<'_> {
    pub fn give_back(self) {
        match self.home {
            Some((Engine::Gpu, workers)) => workers.lock().gpu.push(self.worker),
            Some((Engine::Cpu, workers)) => workers.lock().cpu.push(self.worker),
            None => {}
        }
    }
}

impl Drop for GpuLeaseGuard<'_> {
    fn drop(&mut self) {
        self.0.lock().gpu_lent -= 1;
        self.0.has_moved.notify_one();
    }
}

impl Deref for Lease<'_> {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.worker
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Worker {
        &mut self.worker
    }
}
