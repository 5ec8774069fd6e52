#include <algorithm>

#include "ir/builder.h"
#include "passes/pipeline.h"

namespace camshaft {

Rule split_long_concats(int most_parts) {
  return {"split_long_concats", [most_parts](Rewriter& rewriter, Value root) {
            const Values& parts = root.node().operands();
            if (root.op() != Op::kConcat || std::ssize(parts) <= most_parts) return Outcome::no_match();
            Values pieces;
            for (auto begin = parts.begin(); begin != parts.end();) {
              const auto end = begin + std::min<ptrdiff_t>(most_parts, parts.end() - begin);
              pieces.push_back(concat(Values(begin, end), axis_of(root.node())));
              begin = end;
            }
            return rewriter.replace(root, concat(pieces, axis_of(root.node())));
          }};
}

}  // namespace camshaft
