//! The forward pass.

use super::matrix::Matrix;
use super::pass::{BLOCK, Pass, Rows};
use super::spaces::Saved;
use super::{Call, Rnn, States};
use crate::sequences::{WARP, dropout};
use crate::{host, module};
use anywarp_core::kernel::Module;
use anywarp_core::{Native, Result, Stream};

static CELLS: Module = module!("rnn_forward.ptx");
static TRANSPOSE: Module = module!("rnn_transpose.ptx");

impl Call {
    /// # Safety
    /// The memory stays valid until the work has run. That holds for all three passes.
    pub unsafe fn forward(
        &self,
        stream: &Stream,
        trains: bool,
        [x, y]: [u64; 2],
        states: [&States; 2],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let pass = unsafe { self.pass(stream, trains) }?;
        let (rnn, work) = (pass.rnn, &pass.work);
        let (x, y) = (self.x.find("x", x)?, self.y.find("y", y)?);
        let states = self.find_states(states, [["hDesc", "hx", "hy"], ["cDesc", "cx", "cy"]])?;
        let random = (trains && rnn.drops()).then(|| rnn.dropout.find_states()).transpose()?;

        pass.start()?;
        let mut input = pass.read(&self.x, x, work.input)?;
        pass.write(&self.y, [y, work.output], |y| {
            for layer in 0..rnn.layers {
                let is_last = layer + 1 == rnn.layers;
                let mut saved = match trains {
                    true => pass.saved(layer),
                    false => Saved::for_inference(work.gates, work.between[layer % 2]),
                };
                if is_last {
                    saved.output = y;
                }
                pass.multiply_input(layer, input, saved.gates)?;
                let own = [work.hidden, work.cell];
                pass.with_states(layer, states, own, || pass.run_forward(layer, &saved))?;
                if let Some(random) = random.filter(|_| !is_last) {
                    // SAFETY: the caller's promise, and both have been found.
                    unsafe { dropout::draw(stream, random, saved.mask) }?;
                    pass.drop_out(layer, saved.output)?;
                }
                input = saved.output;
            }
            Ok(())
        })
    }
}

impl Pass<'_> {
    fn multiply_input(&self, layer: usize, input: Matrix, gates: Matrix) -> Result<()> {
        let rnn @ Rnn { directions, hidden, .. } = self.rnn;
        if rnn.skips(layer) {
            return (0..rnn.cell.gates()).try_for_each(|gate| {
                let to = Rows::Positions(gates.skip(gate * hidden));
                self.copy(self.all_steps(*directions, *hidden), Rows::Positions(input), to)
            });
        }
        let weights = rnn.weights(self.weights, layer).input.transposed();
        let sizes = [*directions, self.schedule.rows, rnn.gates(), rnn.width(layer)];
        self.multiply(sizes, [input, weights, gates], false)
    }

    /// The result has this shape. It is a copy in `room`, if the workspace has that. The CPU's engine
    /// is faster without a copy.
    fn transpose(
        &self,
        matrix: Matrix,
        [rows, columns]: [usize; 2],
        room: Matrix,
    ) -> Result<Matrix> {
        if !room.exists() || matches!(host::device(self.stream)?, Native::Host { .. }) {
            return Ok(matrix.transposed());
        }
        let size = ["2", "4", "8"][room.element.bytes() / 4];
        let blocks = [columns.div_ceil(WARP), rows.div_ceil(WARP), self.rnn.directions];
        let (name, arguments) = (["rnn", "transpose", size], ([matrix, room], rows, columns));
        // SAFETY: the promise that the pass was made with.
        unsafe { TRANSPOSE.launch(self.stream, name, blocks, BLOCK, arguments) }?;
        Ok(room)
    }

    fn run_forward(&self, layer: usize, saved: &Saved) -> Result<()> {
        let (rnn, work) = (self.rnn, &self.work);
        let (weights, output) = (rnn.weights(self.weights, layer), saved.output.split(rnn.output));
        let [result, results] = match rnn.projects() {
            true => [work.unprojected, saved.unprojected],
            false => [work.hidden, output],
        };
        let of_slots = [work.recurrent, work.hidden, work.cell, result];
        let of_positions = [saved.gates, results, saved.hidden, saved.cell];
        let arguments = (rnn.output, rnn.clip, weights.biases, [of_slots, of_positions]);
        let name = ["rnn_forward", rnn.cell.name(), rnn.element.name()];
        let [first, second] = work.transposes;
        let recurrent = self.transpose(weights.recurrent, [rnn.output, rnn.gates()], first)?;
        let projection = self.transpose(weights.projection, [rnn.hidden, rnn.output], second)?;
        let recurrence = [work.hidden, recurrent, work.recurrent];
        let projection = [work.unprojected, projection, work.hidden];

        for (step, &slots) in self.schedule.slots.iter().enumerate() {
            self.multiply([rnn.directions, slots, rnn.gates(), rnn.output], recurrence, false)?;
            self.launch(&CELLS, name, self.step(step, rnn.hidden), arguments)?;
            if rnn.projects() {
                self.multiply([rnn.directions, slots, rnn.output, rnn.hidden], projection, false)?;
                let extent = self.step(step, rnn.output);
                self.copy(extent, Rows::Slots(work.hidden), Rows::Positions(output))?;
            }
        }
        Ok(())
    }
}
