#include "ir/verify_node.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <limits>

#include "base/dtypes.h"
#include "ir/composites.h"
#include "ir/quantization.h"
#include "ir/recurrent.h"

namespace camshaft {
namespace {

constexpr int kAnyNumber = std::numeric_limits<int>::max();

void require(bool holds, const char* cause) {
  if (!holds) throw Error(cause);
}

bool is_number(DType dtype) { return is_float(dtype) || is_integer(dtype); }
bool is_scalar_of(const Type& type, DType dtype) { return type.dtype == dtype && type.rank() == 0; }
bool is_storage_float(DType dtype) { return compute_type(dtype) == DType::kFloat32; }
bool computes_alike(DType a, DType b) { return compute_type(a) == compute_type(b); }

class NodeVerifier {
 public:
  NodeVerifier(const Node& node, bool check_extents) : node_(node), check_extents_(check_extents) {}

  void run() const {
    const Op op = node_.op();
    require(node_.regions().size() == (op == Op::kIf ? 2U : op == Op::kLoop ? 1U : 0U), "its regions are miscounted");
    for (const Type& type : node_.result_types()) {
      for (const Dim& dim : type.dims) require_le(0, dim, "an extent is negative");
    }
    verify_definitions();
    switch (op) {
      case Op::kParameter: return require_counts(0, 0, 1);
      case Op::kReturn: throw Error("it stands among the graph's nodes");
      case Op::kConstant: return verify_constant();
      case Op::kIota: return verify_iota();
      case Op::kDimValue: return verify_dim_value();
      case Op::kRandomKey: return verify_random_key();
      case Op::kMap: return verify_map();
      case Op::kReshape: return verify_reshape();
      case Op::kTranspose: return verify_transpose();
      case Op::kBroadcast: return verify_broadcast();
      case Op::kSlice: return verify_slice();
      case Op::kPad: return verify_pad();
      case Op::kConcat: return verify_concat();
      case Op::kGather: return verify_gather();
      case Op::kScatter: return verify_scatter();
      case Op::kReduce: return verify_reduce();
      case Op::kPrefix: return verify_prefix();
      case Op::kSort: return verify_sort();
      case Op::kMatmul: return verify_matmul();
      case Op::kConv: return verify_conv();
      case Op::kPool: return verify_pool();
      case Op::kNonZero: return verify_nonzero();
      case Op::kNms: return verify_nms();
      case Op::kReadDim: return verify_read_dim();
      case Op::kIf: return verify_if();
      case Op::kLoop: return verify_loop();
      case Op::kCall: attribute<std::string>("callee"); return;
      case Op::kSoftmax:
      case Op::kNormalize:
      case Op::kGroupNorm: return verify_normalization();
      case Op::kMoments: return verify_moments();
      case Op::kAttention:
      case Op::kCappedAttention: return verify_attention();
      case Op::kMaskSpans: return verify_mask_spans();
      case Op::kSample: return verify_sample();
      case Op::kRecurrent: return verify_recurrent();
      case Op::kRoutedMatmul: return verify_routed_matmul();
      case Op::kNormedMatmul: return verify_normed_matmul();
      case Op::kFourier: return verify_fourier();
      case Op::kInverse:
      case Op::kDeterminant: return verify_elimination();
      case Op::kPlanarConv: return verify_planar_conv();
      case Op::kQuantize:
      case Op::kDequantize: return verify_quantization();
      case Op::kDequantizeBlocks: return verify_dequantize_blocks();
      case Op::kBlockMatmul: return verify_block_matmul();
      case Op::kIntegerMatmul:
      case Op::kIntegerConv: return verify_integer_product();
      case Op::kFloat8Matmul:
      case Op::kFloat8Conv: return verify_float8_product();
    }
    throw Error("it is no known primitive");
  }

 private:
  // Tools.

  const Type& in(int position) const { return node_.operand(position).type(); }
  const Type& out(int index = 0) const { return node_.result_types()[index]; }

  template <class T>
  const T& attribute(std::string_view name) const {
    const T* value = std::get_if<T>(node_.attributes().find(name));
    if (value == nullptr) throw Error(fmt::format("its attribute \"{}\" is missing, or of the wrong kind", name));
    return *value;
  }

  template <class List>
  const List& one_for_each(std::string_view name, int count) const {
    const auto& list = attribute<List>(name);
    if (std::ssize(list) != count) throw Error(fmt::format("its attribute \"{}\" needs {} entries", name, count));
    return list;
  }

  int axis() const {
    const auto axis = attribute<int64_t>("axis");
    require(axis >= 0 && axis < in(0).rank(), "its axis does not exist");
    return static_cast<int>(axis);
  }

  Combiner combiner(std::initializer_list<Combiner> allowed) const {
    const auto number = attribute<int64_t>("combiner");
    const auto* found = std::ranges::find(allowed, number, [](Combiner each) { return static_cast<int64_t>(each); });
    require(found != allowed.end(), "it does not take that combiner");
    return *found;
  }

  void require_counts(int least_operands, int most_operands, int results) const {
    require(node_.operand_count() >= least_operands && node_.operand_count() <= most_operands,
            "it has the wrong number of operands");
    require(node_.result_count() == results, "it has the wrong number of results");
  }

  void require_le(const Dim& a, const Dim& b, const char* cause) const {
    require(!check_extents_ || !provably_le(b + 1, a), cause);
  }

  void require_equal(const Dim& a, const Dim& b, const char* cause) const {
    require(!check_extents_ || a == b || !provably_different(a, b), cause);
  }

  void require_multiple(const Dim& x, const Dim& divisor, const char* cause) const {
    require(!check_extents_ || !(is_multiple_of(x, divisor) == 0), cause);
  }

  void require_dims(const Type& type, const Dims& dims, const char* cause = "its result has the wrong shape") const {
    require(type.dims.size() == dims.size(), cause);
    for (size_t axis = 0; axis < dims.size(); ++axis) require_equal(type.dims[axis], dims[axis], cause);
  }

  void require_same_type(const Type& a, const Type& b, const char* cause) const {
    require(a.dtype == b.dtype, cause);
    require_dims(a, b.dims, cause);
  }

  void require_kept_dtype() const { require(out().dtype == in(0).dtype, "it changes the element type"); }
  void require_kept_rank() const { require(out().rank() == in(0).rank(), "it changes the rank"); }
  void require_computed_dtype() const {
    require(computes_alike(out().dtype, in(0).dtype), "its result has the wrong element type");
  }

  void verify_definitions() const {
    if (node_.attributes().find("defines") == nullptr) return;
    const Op op = node_.op();
    const Dims& symbols = attribute<Dims>("defines");
    require(op == Op::kReadDim || op == Op::kIf || op == Op::kLoop || op == Op::kCall, "it cannot define symbols");
    for (const Dim& symbol : symbols) {
      require(symbol.is_symbol(), "it defines what is not a symbol");
      const auto shows_it = [&](const Type& type) { return std::ranges::find(type.dims, symbol) != type.dims.end(); };
      require(op == Op::kReadDim || std::ranges::any_of(node_.result_types(), shows_it),
              "it defines a symbol that is no extent of its results");
    }
  }

  // Sources and maps.

  void verify_constant() const {
    require_counts(0, 0, 1);
    const auto& value = attribute<Tensor>("value");
    require(value.device().is_cpu() && out() == Type{value.dtype(), to_dims(value.shape())},
            "its value is not of its type");
  }

  void verify_iota() const {
    require_counts(0, 0, 1);
    require(out().dtype == DType::kInt64 && out().rank() == 1, "its result is not an int64 vector");
  }

  void verify_dim_value() const {
    require_counts(0, 0, 1);
    require(is_integer(out().dtype) || out().dtype == DType::kBool, "its result is not of an integer or bool type");
    require(out().element_count() == std::ssize(attribute<Dims>("values")), "it needs one value for each element");
  }

  void verify_random_key() const {
    require_counts(0, 0, 1);
    require(is_scalar_of(out(), DType::kInt64), "its result is not an int64 scalar");
  }

  void verify_map() const {
    const auto number = attribute<int64_t>("function");
    require(number >= 0 && number <= static_cast<int64_t>(ScalarFunction::kSelect), "its function does not exist");
    const auto function = static_cast<ScalarFunction>(number);
    const ScalarFunctionInfo& info = info_of(function);
    require_counts(info.arity, info.arity, 1);

    const int first = function == ScalarFunction::kSelect ? 1 : 0;
    require(first == 0 || in(0).dtype == DType::kBool, "its condition is not bool");
    const DType from = in(first).dtype;
    const DType to = out().dtype;
    require(info.accepts(from), "its function is not defined on that type");
    for (int position = 0; position < info.arity; ++position) {
      require_dims(in(position), out().dims, "an operand is not of the result's shape");
      require(position < first || computes_alike(in(position).dtype, from), "its operands differ in type");
    }
    const bool is_reinterpretable = size_of(to) == size_of(from) && to != DType::kString && from != DType::kString;
    require(function == ScalarFunction::kCast       ? info.accepts(to)
            : function == ScalarFunction::kBitcast  ? is_reinterpretable
            : function == ScalarFunction::kSaturate ? is_storage_float(from) && is_level_type(to)
            : function == ScalarFunction::kDecode   ? from == kFloat8 && is_storage_float(to)
                                                    : computes_alike(to, info.gives_bool ? DType::kBool : from),
            "its result has the wrong element type");
  }

  // Re-indexing.

  void verify_reshape() const {
    require_counts(1, 1, 1);
    require_kept_dtype();
    require_equal(in(0).element_count(), out().element_count(), "it changes the number of elements");
  }

  void verify_transpose() const {
    require_counts(1, 1, 1);
    require_kept_dtype();
    const Ints& permutation = one_for_each<Ints>("permutation", in(0).rank());
    Dims dims;
    for (const int64_t axis : permutation) {
      require(axis >= 0 && axis < in(0).rank() && std::ranges::count(permutation, axis) == 1,
              "its permutation does not name each axis once");
      dims.push_back(in(0).dims[axis]);
    }
    require_dims(out(), dims);
  }

  void verify_broadcast() const {
    require_counts(1, 1, 1);
    require_kept_dtype();
    require_kept_rank();
    for (int axis = 0; axis < out().rank(); ++axis) {
      const Dim& extent = in(0).dims[axis];
      if (provably_different(extent, 1)) require_equal(extent, out().dims[axis], "it stretches an extent other than 1");
    }
  }

  void verify_slice() const {
    require_counts(1, 1, 1);
    require_kept_dtype();
    require_kept_rank();
    const Dims& starts = one_for_each<Dims>("starts", out().rank());
    const Ints& steps = one_for_each<Ints>("steps", out().rank());
    if (!provably_le(1, out().element_count())) return;
    for (int axis = 0; axis < out().rank(); ++axis) {
      for (const Dim& end : {starts[axis], starts[axis] + (out().dims[axis] - 1) * steps[axis]}) {
        require_le(0, end, "it reads before its operand");
        require_le(end + 1, in(0).dims[axis], "it reads beyond its operand");
      }
    }
  }

  void verify_pad() const {
    require_counts(2, 2, 1);
    require_kept_dtype();
    require_kept_rank();
    require(is_scalar_of(in(1), in(0).dtype), "its fill is not a scalar of the operand's type");
    const Dims& before = one_for_each<Dims>("before", out().rank());
    for (int axis = 0; axis < out().rank(); ++axis) {
      require_le(0, before[axis], "its operand begins before its result");
      require_le(before[axis] + in(0).dims[axis], out().dims[axis], "its operand ends beyond its result");
    }
  }

  void verify_concat() const {
    require_counts(1, kAnyNumber, 1);
    require_kept_rank();
    const int joined = axis();
    Type part_type = out();
    Dim total = 0;
    for (const Value part : node_.operands()) {
      require(part.rank() == out().rank(), "its operands differ in rank");
      part_type.dims[joined] = part.dim(joined);
      require_same_type(part.type(), part_type, "an operand does not fit the result");
      total += part.dim(joined);
    }
    require_equal(total, out().dims[joined], "its result has the wrong shape");
  }

  /// Checks the indices, which begin at operand `first`, and gives the shape that they select.
  Dims selected_dims(int first) const {
    const Dims& whole = in(0).dims;
    const int end = axis() + node_.operand_count() - first;
    require(end <= std::ssize(whole), "it indexes more axes than there are");
    for (int position = first; position < node_.operand_count(); ++position) {
      require(is_integer(in(position).dtype), "its indices are not integers");
      require_dims(in(position), in(first).dims, "its indices differ in shape");
    }
    Dims dims(whole.begin(), whole.begin() + axis());
    dims.insert(dims.end(), in(first).dims.begin(), in(first).dims.end());
    dims.insert(dims.end(), whole.begin() + end, whole.end());
    return dims;
  }

  void verify_gather() const {
    require_counts(2, kAnyNumber, 1);
    require_kept_dtype();
    require_dims(out(), selected_dims(1));
  }

  void verify_scatter() const {
    using enum Combiner;
    require_counts(3, kAnyNumber, 1);
    require_same_type(out(), in(0), "its result is not of its operand's type");
    require_same_type(in(1), {in(0).dtype, selected_dims(2)}, "its updates do not fit its indices");
    require(combiner({kReplace, kSum, kProduct, kMin, kMax}) == kReplace || is_number(out().dtype) ||
                out().dtype == DType::kBool,
            "it combines values that are not numbers");
  }

  // Along axes.

  Dims reduced_dims() const {
    Dims dims = in(0).dims;
    int64_t previous = -1;
    for (const int64_t axis : attribute<Ints>("axes")) {
      require(axis > previous && axis < in(0).rank(), "its axes are not sorted axes of its operand");
      dims[axis] = 1;
      previous = axis;
    }
    return dims;
  }

  void verify_reduce() const {
    using enum Combiner;
    require_counts(1, 1, 1);
    require_dims(out(), reduced_dims());
    const Combiner how = combiner({kSum, kProduct, kMin, kMax, kMean, kArgMin, kArgMax});
    require(is_number(in(0).dtype) || (in(0).dtype == DType::kBool && (how == kMin || how == kMax)),
            "it combines values that are not numbers");
    if (how != kArgMin && how != kArgMax) return require_computed_dtype();
    require(attribute<Ints>("axes").size() == 1 && out().dtype == DType::kInt64,
            "it does not give int64 positions along one axis");
  }

  void verify_prefix() const {
    require_counts(1, 1, 1);
    axis();
    combiner({Combiner::kSum, Combiner::kProduct});
    require(is_number(in(0).dtype), "it combines values that are not numbers");
    require_computed_dtype();
    require_dims(out(), in(0).dims);
  }

  void verify_sort() const {
    require_counts(1, 1, 2);
    require_kept_dtype();
    require_kept_rank();
    require(!is_opaque(in(0).dtype), "its values have no order");
    attribute<int64_t>("descending");
    Dims dims = in(0).dims;
    require_le(out().dims[axis()], dims[axis()], "it keeps more elements than there are");
    dims[axis()] = out().dims[axis()];
    require_dims(out(), dims);
    require_same_type(out(1), {DType::kInt64, dims}, "its positions have the wrong type");
  }

  // Library work.

  void require_factors() const {
    require(is_number(in(0).dtype) && in(0).dtype == in(1).dtype, "its operands are not numbers of one type");
    require(computes_alike(out().dtype, size_of(in(0).dtype) == 1 ? DType::kInt32 : in(0).dtype),
            "its result has the wrong element type");
  }

  void verify_matmul() const {
    require_counts(2, 2, 1);
    require_factors();
    require_matmul_shapes();
  }

  void require_matmul_shapes() const {
    const int rank = in(0).rank();
    require(rank >= 2 && in(1).rank() == rank, "its operands are not matrices of one rank");
    const Dim& columns = in(1).dims[rank - 2];
    Dims dims = in(0).dims;
    dims[rank - 2] = columns;
    require_dims(in(1), dims, "its operands do not fit each other");
    dims = in(0).dims;
    dims.back() = columns;
    require_dims(out(), dims);
  }

  bool is_planar() const { return node_.op() == Op::kPlanarConv; }

  void require_windowed_result(bool transposed, const Dim& channels) const {
    const int rank = in(0).rank() - 2;
    const Window window{one_for_each<Ints>("size", rank), one_for_each<Ints>("strides", rank),
                        one_for_each<Ints>("dilations", rank), one_for_each<Dims>("pads_before", rank),
                        one_for_each<Dims>("pads_after", rank)};
    Dims dims{in(0).dims[0]};
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t stride = window.strides[axis];
      require(std::min({window.size[axis], stride, window.dilations[axis]}) >= 1, "its window is not positive");
      const Dim slack =
          window.pads_before[axis] + window.pads_after[axis] - Dim(window.size[axis] - 1) * window.dilations[axis] - 1;
      const Dim& extent = in(0).dims[axis + (is_planar() ? 2 : 1)];
      dims.push_back(transposed ? (extent - 1) * stride - slack : (extent + slack) / stride + 1);
    }
    dims.insert(is_planar() ? dims.begin() + 1 : dims.end(), channels);
    require_dims(out(), dims);
  }

  void verify_conv() const {
    require_counts(2, 2, 1);
    require_factors();
    require_conv_shapes();
  }

  void require_conv_shapes() const {
    require(in(0).rank() >= 3 && in(1).rank() == in(0).rank(), "its operands are not images of one rank");
    const auto groups = attribute<int64_t>("groups");
    const bool transposed = attribute<int64_t>("transposed") != 0;
    require(groups >= 1, "it has no groups");
    const Dim& whole = in(1).dims.front();
    const Dim grouped = in(1).dims.back() * groups;
    require_multiple(whole, groups, "its channels do not divide into its groups");
    require_equal(is_planar() ? in(0).dims[1] : in(0).dims.back(), transposed ? whole : grouped,
                  "its weights expect other channels");
    require_windowed_result(transposed, transposed ? grouped : whole);
    const Ints& size = attribute<Ints>("size");
    for (size_t axis = 0; axis < size.size(); ++axis) {
      require_equal(in(1).dims[axis + 1], size[axis], "its weights are not of its window's size");
    }
  }

  void verify_pool() const {
    require_counts(1, 1, 1);
    combiner({Combiner::kMax, Combiner::kSum});
    require(is_number(in(0).dtype) && in(0).rank() >= 3, "its operand is not an image of numbers");
    require_computed_dtype();
    require_windowed_result(false, in(0).dims.back());
  }

  // Data-dependent.

  void verify_nonzero() const {
    require_counts(1, 1, 2);
    require(in(0).dtype == DType::kBool && in(0).rank() == 1, "its operand is not a bool vector");
    require_same_type(out(0), {DType::kInt64, in(0).dims}, "its positions have the wrong type");
    require(is_scalar_of(out(1), DType::kInt64), "its count is not an int64 scalar");
  }

  void verify_nms() const {
    require_counts(4, 4, 1);
    require(out().dtype == DType::kBool && out().rank() == 2, "its result is not a bool matrix");
    require_same_type(in(0), {DType::kFloat32, {out().dims[0], out().dims[1], 4}}, "its boxes have the wrong type");
    require_same_type(in(1), out(), "its flags have the wrong type");
    require(is_scalar_of(in(2), DType::kInt64) && is_scalar_of(in(3), DType::kFloat32),
            "its limit or threshold has the wrong type");
  }

  void verify_read_dim() const {
    require_counts(1, 1, 0);
    require(is_integer(in(0).dtype) || in(0).dtype == DType::kBool, "its operand is not of an integer or bool type");
    require(in(0).element_count() == std::ssize(attribute<Dims>("defines")), "it needs one symbol for each element");
  }

  // Control flow.

  /// Checks the parameters from `first` on, each of which takes the operand one place later.
  void require_arguments(const Graph& region, int first) const {
    require(std::ssize(region.parameters()) == node_.operand_count() - 1, "a region's parameters are miscounted");
    for (int position = first; position + 1 < node_.operand_count(); ++position) {
      require_same_type(in(position + 1), region.parameters()[position].type(), "an operand does not fit its region");
    }
  }

  void verify_if() const {
    require(node_.operand_count() >= 1 && is_scalar_of(in(0), DType::kBool), "its condition is not a bool scalar");
    for (const auto& branch : node_.regions()) {
      const NodeVerifier within(node_, check_extents_ && branch->guards().empty());
      within.require_arguments(*branch, 0);
      require(std::ssize(branch->results()) == node_.result_count(), "a branch's results are miscounted");
      for (int index = 0; index < node_.result_count(); ++index) {
        within.require_same_type(branch->results()[index].type(), out(index), "a branch's result does not fit");
      }
    }
  }

  void verify_loop() const {
    const Graph& body = *node_.regions().front();
    const auto carried_count = attribute<int64_t>("carried_count");
    require(carried_count >= 0 && carried_count <= std::min(node_.operand_count() - 2, node_.result_count()),
            "it carries more values than it has");
    require(is_scalar_of(in(0), DType::kInt64) && is_scalar_of(in(1), DType::kBool),
            "its limit or condition has the wrong type");
    require_arguments(body, 1);
    require(is_scalar_of(body.parameters()[0].type(), DType::kInt64), "its iteration is not an int64 scalar");
    require(std::ssize(body.results()) == node_.result_count() + 1, "its body's results are miscounted");
    require(is_scalar_of(body.results()[0].type(), DType::kBool), "its body's condition is not a bool scalar");
    for (int index = 0; index < node_.result_count(); ++index) {
      Type type = body.results()[index + 1].type();
      if (index < carried_count) {
        const Type& parameter = body.parameters()[index + 1].type();
        require(type.dtype == parameter.dtype && type.rank() == parameter.rank(), "a carried value changes its type");
        for (int axis = 0; axis < type.rank(); ++axis) {
          // An extent that is a symbol may be bound anew each trip, and then says nothing of the result's.
          if (parameter.dims[axis].is_symbol()) continue;
          require_equal(type.dims[axis], parameter.dims[axis], "a carried value changes its shape");
        }
        require(type.dtype == out(index).dtype && type.rank() == out(index).rank(), "a carried result does not fit");
      } else {
        require(out(index).rank() > 0, "a stacked result has no axis for the trips");
        type.dims.insert(type.dims.begin(), out(index).dims[0]);
        require_same_type(type, out(index), "a stacked result does not fit");
      }
    }
  }

  // Composites.

  void verify_normalization() const {
    require_counts(1, 1, 1);
    require(is_float(in(0).dtype), "its operand is not of a float type");
    require_computed_dtype();
    require_dims(out(), in(0).dims);
    const int along = axis();
    if (node_.op() == Op::kSoftmax) {
      attribute<int64_t>("logarithmic");
      return;
    }
    attribute<double>("epsilon");
    if (node_.op() == Op::kNormalize) {
      attribute<int64_t>("centered");
      return;
    }
    require(along > 0 && (along == 1 || along == in(0).rank() - 1), "its channels are neither first nor last");
    const Dim& groups = one_for_each<Dims>("groups", 1).front();
    require_le(1, groups, "it has no groups");
    require_multiple(in(0).dims[along], groups, "its channels do not divide into its groups");
  }

  void verify_moments() const {
    require_counts(1, 1, 2);
    require(is_float(in(0).dtype), "its operand is not of a float type");
    attribute<double>("epsilon");
    for (const Type& type : node_.result_types()) {
      require_same_type(type, {compute_type(in(0).dtype), reduced_dims()}, "a result has the wrong type");
    }
  }

  void verify_attention() const {
    require_counts(3, 5, 1);
    attribute<double>("scale");
    attribute<int64_t>("zero_masked_rows");
    if (node_.op() == Op::kCappedAttention) require(attribute<double>("cap") > 0, "its cap is not positive");
    if (node_.attributes().find("band") != nullptr) {
      const Dims& band = one_for_each<Dims>("band", 2);
      require(node_.operand_count() == 3 && in(0).rank() == 4 && in(1).rank() == 4, "it has both a band and a bias");
      require(KeyBand{band[0], band[1]}.suits(in(0).dims[1], in(1).dims[1]), "its band leaves a query with no key");
    }
    for (const std::string grid : {"product", "weight"}) {
      if (node_.attributes().find(grid + "_step") == nullptr) continue;
      attribute<double>(grid + "_step");
      attribute<int64_t>(grid + "_lowest");
      attribute<int64_t>(grid + "_highest");
    }
    const DType dtype = in(0).dtype;
    require(is_float(dtype) && in(0).rank() == 4 && in(1).rank() == 4 && in(2).rank() == 4,
            "its operands are not floats of rank 4");
    const Dims& q = in(0).dims;
    const Dims& k = in(1).dims;
    const Dim& value_size = in(2).dims[3];
    require_same_type(in(1), {dtype, {q[0], k[1], k[2], q[3]}}, "its keys do not fit its queries");
    require_same_type(in(2), {dtype, {q[0], k[1], k[2], value_size}}, "its values do not fit its keys");
    require_multiple(q[2], k[2], "its query heads do not divide among its key heads");
    require_computed_dtype();
    require_dims(out(), {q[0], q[1], q[2], value_size});
    if (node_.operand_count() == 3) return;
    require(computes_alike(in(3).dtype, dtype), "its bias has the wrong element type");
    require_dims(in(3), {q[0], q[2], q[1], k[1]}, "its bias has the wrong shape");
    if (node_.operand_count() == 4) return;
    require_same_type(in(4), {DType::kInt32, {q[0], q[2], q[1], 3}}, "its spans do not fit its bias");
  }

  void verify_mask_spans() const {
    require_counts(1, 1, 1);
    require(is_storage_float(in(0).dtype) && in(0).rank() == 4, "its operand is not floats of rank 4");
    const Dims& bias = in(0).dims;
    require_same_type(out(), {DType::kInt32, {bias[0], bias[1], bias[2], 3}}, "its result has the wrong type");
  }

  void verify_sample() const {
    require_counts(6, 6, 1);
    require(is_float(in(0).dtype) && in(0).rank() == 4, "its image is not floats of rank 4");
    require(in(1).dtype == DType::kInt64 && in(1).rank() == 1, "its images' indices are not an int64 vector");
    for (const int table : {2, 4}) {
      require(in(table).dtype == DType::kInt64 && in(table).rank() == 3, "its indices are not int64 of rank 3");
      require_equal(in(table).dims[0], in(1).dims[0], "its indices differ in number");
      require(computes_alike(in(table + 1).dtype, in(0).dtype), "its weights have the wrong element type");
      require_dims(in(table + 1), in(table).dims, "its weights do not fit its indices");
    }
    require_computed_dtype();
    require_dims(out(), {in(1).dims[0], in(2).dims[1], in(4).dims[1], in(0).dims[3]});
  }

  void verify_recurrent() const {
    require_counts(4, 5, 1);
    attribute<int64_t>("reversed");
    const int64_t cell = attribute<int64_t>("cell");
    require(cell >= 0 && cell <= static_cast<int64_t>(Cell::kLstm), "its cell is unknown");
    require(is_float(in(0).dtype) && in(1).rank() == 4 && in(3).rank() == 4, "its operands are not floats of rank 4");
    const Dim steps = in(1).dims[0];
    const Dim batch = in(3).dims[1];
    const Dim directions = in(3).dims[2];
    const Dim hidden = in(3).dims[3];
    const Dim columns = hidden * gate_count(static_cast<Cell>(cell));
    const Dim states = state_count(static_cast<Cell>(cell));
    require((directions == 1 || directions == 2) && in(0).rank() == 3 && in(0).dims[0] == directions,
            "it does not have one or two directions");
    for (const int operand : {1, 2, 3})
      require(computes_alike(in(operand).dtype, in(0).dtype), "its operands' element types differ");
    require_dims(in(0), {directions, columns, hidden}, "its weights have the wrong shape");
    require_dims(in(1), {steps, batch, directions, columns}, "its inputs have the wrong shape");
    require_dims(in(2), {directions, columns}, "its bias has the wrong shape");
    require_dims(in(3), {states, batch, directions, hidden}, "its state has the wrong shape");
    if (node_.operand_count() == 5)
      require_same_type(in(4), {DType::kInt64, {batch}}, "its lengths have the wrong type");
    require_computed_dtype();
    require_dims(out(), {steps + states, batch, directions, hidden});
  }

  void verify_routed_matmul() const {
    require_counts(3, 3, 1);
    require(is_float(in(0).dtype) && in(0).rank() == 2 && in(1).rank() == 3, "its operands are not float matrices");
    const Dims& weights = in(1).dims;
    require(weights[0].constant().value_or(0) > 0, "its experts are not a fixed, positive number");
    require_same_type(in(1), {in(0).dtype, {weights[0], weights[1], in(0).dims[1]}}, "its weights do not fit its rows");
    require_same_type(in(2), {DType::kInt64, {in(0).dims[0]}}, "it needs one int64 expert for each row");
    require_computed_dtype();
    require_dims(out(), {in(0).dims[0], weights[1]});
  }

  void verify_normed_matmul() const {
    require_counts(3, 3, 1);
    attribute<double>("epsilon");
    for (int position = 0; position < 3; ++position)
      require(is_storage_float(in(position).dtype), "its operands are not floats of up to 32 bits");
    require(in(0).rank() == 2, "its operands are not matrices");
    require_matmul_shapes();
    require_dims(in(2), {in(0).dims[1]}, "it needs one gain for each column");
    require_computed_dtype();
  }

  void verify_fourier() const {
    require_counts(1, 2, 1);
    const int64_t sign = attribute<int64_t>("sign");
    require(sign == 1 || sign == -1, "its sign is neither 1 nor -1");
    require(in(0).dtype == DType::kFloat64 && in(0).rank() == 2, "its signal is not a float64 matrix");
    require_same_type(in(node_.operand_count() - 1), in(0), "its signal's parts differ in type");
    require(out().rank() == 3, "its spectrum is not of rank 3");
    require_le(1, in(0).dims[1], "its signal is empty");
    require_le(out().dims[1], in(0).dims[1], "it has more bins than samples");
    require_same_type(out(), {DType::kFloat64, {in(0).dims[0], out().dims[1], 2}}, "its spectrum has the wrong type");
  }

  void verify_elimination() const {
    require_counts(1, 1, 1);
    require(in(0).dtype == DType::kFloat64 && in(0).rank() == 3, "its operand is not a batch of float64 matrices");
    require_equal(in(0).dims[1], in(0).dims[2], "its matrices are not square");
    const Type result = node_.op() == Op::kInverse ? in(0) : Type{DType::kFloat64, {in(0).dims[0]}};
    require_same_type(out(), result, "its result has the wrong type");
  }

  void verify_planar_conv() const {
    verify_conv();
    require(attribute<int64_t>("transposed") == 0, "it is transposed");
  }

  void verify_quantization() const {
    require_counts(3, 3, 1);
    const bool quantizes = node_.op() == Op::kQuantize;
    const DType levels = (quantizes ? out() : in(0)).dtype;
    require(is_level_type(levels) && in(2).dtype == levels, "its levels and zero point are not bytes of one type");
    require(is_storage_float((quantizes ? in(0) : out()).dtype) && is_storage_float(in(1).dtype),
            "its numbers or scale are not floats of up to 32 bits");
    for (int position = 0; position < 3; ++position) require_dims(out(), in(position).dims);
  }

  /// For the operands from `first` on, of which each row gives `depth` numbers.
  void require_blocks(int first, const Dim& depth) const {
    const auto bits = attribute<int64_t>("bits");
    const Type& codes = in(first);
    require(bits == 8 ? is_level_type(codes.dtype) : (bits == 2 || bits == 4) && codes.dtype == DType::kUInt8,
            "its codes are not of 2, 4 or 8 bits");
    require(codes.rank() == 3 && codes.dims[1].is_constant() && codes.dims[2].is_constant() && depth.is_constant(),
            "its codes are not rows of blocks of a fixed size");
    const Dim& blocks = codes.dims[1];
    require_le(depth, blocks * codes.dims[2] * (8 / bits), "its rows are too short");
    require(is_storage_float(in(first + 1).dtype) && is_storage_float(out().dtype),
            "its scales or result are not floats of up to 32 bits");
    require_dims(in(first + 1), {codes.dims[0], blocks}, "it needs one scale for each block");
    if (node_.operand_count() == first + 2) return;
    require(codes.dtype != kFloat8, "its float codes have zero points");
    require_same_type(in(first + 2), {codes.dtype, {codes.dims[0], ceil_div(blocks * bits, 8)}},
                      "it needs one zero point for each block");
  }

  void verify_dequantize_blocks() const {
    require_counts(2, 3, 1);
    require(out().rank() == 2, "its result is not a matrix");
    require_blocks(0, out().dims[1]);
    require_equal(out().dims[0], in(0).dims[0], "its result has the wrong shape");
  }

  void verify_block_matmul() const {
    require_counts(3, 4, 1);
    require(in(0).rank() == 2 && is_storage_float(in(0).dtype), "its operand is not a matrix of floats");
    require_blocks(1, in(0).dims[1]);
    require_dims(out(), {in(0).dims[0], in(1).dims[0]});
  }

  void require_quantized_product_shapes() const {
    if (is_convolution(node_.op())) {
      require_conv_shapes();
      require(attribute<int64_t>("transposed") == 0, "it is transposed");
    } else {
      require(in(0).rank() == 2, "its operands are not matrices");
      require_matmul_shapes();
    }
  }

  void verify_float8_product() const {
    require_counts(2, 2, 1);
    require(in(0).dtype == kFloat8 && in(1).dtype == kFloat8 && out().dtype == DType::kFloat32,
            "it does not multiply float8 into float32");
    require_quantized_product_shapes();
  }

  void verify_integer_product() const {
    require_counts(4, 4, 1);
    require(is_byte(in(0).dtype) && is_byte(in(1).dtype) && out().dtype == DType::kInt32,
            "it does not multiply bytes into int32");
    require_quantized_product_shapes();
    require(is_scalar_of(in(2), in(0).dtype), "its first zero point is not a scalar of its factor's type");
    if (is_scalar_of(in(3), in(1).dtype)) return;
    require_same_type(in(3), {in(1).dtype, {in(1).dims[0]}}, "its second zero point does not fit its factor");
  }

  const Node& node_;
  bool check_extents_;
};

}  // namespace

void verify_node(const Node& node, bool check_extents) { NodeVerifier(node, check_extents).run(); }

}  // namespace camshaft
