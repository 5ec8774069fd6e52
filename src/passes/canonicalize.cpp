#include "passes/passes.h"
#include "passes/quantized_weights.h"

namespace camshaft {

void canonicalize(Graph& graph, const Rules& extra) {
  // Indexing moves broadcasts last, so that folding finds the small values before them.
  Rules rules = simplify_indexing();
  for (const Rules& more : {Rules{fold_constants()}, simplify_arithmetic(), simplify_quantized_weights(), extra}) {
    rules.insert(rules.end(), more.begin(), more.end());
  }
  // Merging comes first, so that a weight with several readers is transposed or narrowed once.
  merge_duplicates(graph);
  // A merge seldom lets another rule apply. The limit keeps the time linear when it does.
  constexpr int kMaxRounds = 4;
  for (int round = 0; round < kMaxRounds; ++round) {
    if (!apply_rules(graph, rules) || !merge_duplicates(graph)) break;
  }
}

}  // namespace camshaft
