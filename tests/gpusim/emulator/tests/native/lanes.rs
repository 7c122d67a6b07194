//! Cross-lane operations, against values computed here.

use anywarp_gpusim_emulator::Generation;

use crate::support::*;

/// What `kernels/lanes.c` should store for one lane.
fn expected(target: Target, lane: u32) -> Vec<u32> {
    let (row, column) = (lane & !15, lane % 16);
    let of = |lane: u32| lane + 100;
    let kept_unless = |condition: bool, lane: u32| if condition { of(lane) } else { 7 };
    let mut values = vec![
        lane,
        of(19),
        of(lane ^ 21),
        of((lane & 32) | ((lane + 29) % 32)),
        of(((lane & !1) | 2) ^ 5),
        of(lane ^ 3),
        of(lane ^ 2),
        kept_unless(column < 13, lane + 3),
        if column < 2 { 0 } else { of(lane - 2) },
        kept_unless(lane & 16 == 0 && (4..12).contains(&column), row + (column + 11) % 16),
        of(row + 15 - column),
        of((lane & !7) + 7 - lane % 8),
        (3 * lane).wrapping_sub(of(lane ^ 1)),
        target.lanes.div_ceil(3) as u32,
    ];
    values.extend(match lane % 4 {
        1 if lane > 4 => [of(5), 0, kept_unless(column > 4 && lane != 5, lane - 4)],
        _ => [0; 3],
    });
    values.extend(if target.arch.generation() == Generation::Gfx9 {
        [
            kept_unless(lane & 16 != 0, row.saturating_sub(1)),
            kept_unless(lane >= 32, 31),
            kept_unless(lane > 0, lane.saturating_sub(1)),
            of(lane ^ 33),
        ]
    } else {
        [of(lane ^ 9), of(lane ^ 7), of(lane ^ 15), of(lane ^ 16)]
    });
    values.resize(32, 0);
    values
}

#[test]
fn lanes_read_each_other() {
    for target in TARGETS {
        let flags = ["-mllvm", "-amdgpu-atomic-optimizer-strategy=DPP"];
        let program = Program::new("lanes.c", target, &flags);
        let mut out = vec![0u32; 32 * target.lanes];
        program.run("lanes", 1, target.lanes as u16, &[buffer(&mut out)]);
        for (lane, values) in (0..).zip(out.chunks(32)) {
            assert_eq!(values, expected(target, lane), "{target:?}, lane {lane}");
        }

        let (mut before, mut total) = (vec![0u32; target.lanes], [0u32]);
        program.run("scan", 1, target.lanes as u16, &[buffer(&mut before), buffer(&mut total)]);
        let mut sum = 0;
        for lane in (0..target.lanes).filter(|lane| lane % 5 != 0) {
            assert_eq!(before[lane], sum, "{target:?}, lane {lane}");
            sum += lane as u32;
        }
        assert_eq!(total, [sum]);
    }
}
