// One picture's outputs as rows: { label, index } with a `probability`, and `present` for a tag, or a `value`
// with its `margin`.

export function answer(outputs, { labels, logits, task = { name: "single" } }, top) {
  if (!["single", "binary", "multilabel"].includes(task.name)) {
    return outputs.map((value, index) => ({ label: labels[index] ?? `feature ${index}`, index, value, margin: task.margins?.[index] }));
  }
  if (logits) outputs = task.name === "single" ? softmax(outputs) : outputs.map(x => 1 / (1 + Math.exp(-x)));
  if (task.name === "binary") outputs = [1 - outputs[0], outputs[0]];
  return outputs
    .map((probability, index) => ({
      label: labels[index],
      index,
      probability,
      ...task.name === "multilabel" && { present: probability >= (task.thresholds[index] ?? 0.5) },
    }))
    .sort((a, b) => b.probability - a.probability)
    .filter(({ present }, rank) => rank < top || present);
}

function softmax(logits) {
  const largest = Math.max(...logits), powers = logits.map(x => Math.exp(x - largest));
  const total = powers.reduce((a, b) => a + b);
  return powers.map(power => power / total);
}
