// The map at ever coarser levels, so that a frame costs the same for any number of images.

/**
 * At level n a block spans 2^n cells each way. `shown` is the image that stands for it, or -1:
 * that of its fullest quarter, so an image stays in sight as one zooms towards it.
 * Only the images at `positions` take part.
 */
export function buildPyramid({ width, height, columns, lines }, positions = columns.keys()) {
  const side = Math.max(width, height);
  const blank = (side) => ({ side, shown: new Int32Array(side ** 2).fill(-1), counts: new Int32Array(side ** 2) });
  const levels = [blank(side)];
  for (const at of positions) {
    levels[0].shown[lines[at] * side + columns[at]] = at;
    levels[0].counts[lines[at] * side + columns[at]] = 1;
  }
  for (let fine = levels[0]; fine.side > 1; fine = levels.at(-1)) {
    const coarse = blank(Math.ceil(fine.side / 2));
    const fullest = new Int32Array(coarse.side ** 2);
    fine.counts.forEach((count, cell) => {
      const block = (Math.floor(cell / fine.side) >> 1) * coarse.side + ((cell % fine.side) >> 1);
      coarse.counts[block] += count;
      if (count > fullest[block]) [fullest[block], coarse.shown[block]] = [count, fine.shown[cell]];
    });
    levels.push(coarse);
  }
  return levels;
}
