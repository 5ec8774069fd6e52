#include "backends/cuda/codegen/kernel_writer.h"

#include <algorithm>

#include "base/text.h"

namespace camshaft::cuda {
namespace {

std::string parameters_for(const Dims& indices) {
  return join(indices, ", ", [](const Dim& index) { return "Index " + index.as_atom()->name; });
}

/// A lambda that returns `loads` in a struct, from which `user` is to take them as `argument`.
std::string define_fetch(std::string_view name, std::string_view type, const Dims& indices,
                         const std::vector<int>& loads, ProgramPrinter& fetch, ProgramPrinter& user,
                         std::string_view argument = "fetched") {
  std::string members;
  std::vector<std::string> values;
  for (const int load : loads) {
    members += fmt::format(" {} v{};", fetch.raw_type(load), load);
    values.push_back(fetch.print_raw(load));
    user.provide(load, fmt::format("{}.v{}", argument, load));
  }
  return fmt::format("  struct {0} {{{1} }};\n  const auto {2} = [&]({3}) {{\n{4}    return {0}{{{5}}};\n  }};\n", type,
                     members, name, parameters_for(indices), fetch.statements(), join(values));
}

}  // namespace

KernelWriter::KernelWriter(const KernelGroup& group, const Target& target, std::string_view header)
    : group_(group),
      target_(target),
      preamble_(fmt::format("using Index = {};\n#include \"indexing.cuh\"\n#include \"scalar_functions.cuh\"\n",
                            target.wide_indices ? "long long" : "int")) {
  if (!header.empty()) preamble_ += fmt::format("#include \"{}\"\n", header);
  for (const Dim& symbol : symbols_of(group)) dims_.name(symbol, fmt::format("s{}", symbol_count_++));
}

std::string KernelWriter::input_name(Value input) const { return fmt::format("in{}", slot_of(group_, input)); }

void KernelWriter::define(const Reader& reader) {
  ElementalProgram program(group_);
  const int result = reader.coordinates ? program.element_at(reader.value, *reader.coordinates)
                                        : program.element_at_position(reader.value, reader.position);
  ProgramPrinter printer(group_, program, dims_, reader.lanes);
  const std::string pack = printer.print_pack(result);
  body_ += fmt::format("  const auto {} = [&]({}) {{\n", reader.name, parameters_for(reader.indices));
  if (reader.condition != 1) {
    body_ += fmt::format("    if (!({})) return splat<{}>({}({}));\n", print(reader.condition), reader.lanes.width,
                         register_type_name(reader.value.dtype()), reader.otherwise);
  }
  body_ += fmt::format("{}    return {};\n  }};\n", printer.statements(), pack);
}

void KernelWriter::define_epilogue(const Dims& indices, const Lanes& sum_lanes, const Dim& sum_position,
                                   bool splits_fetch) {
  const bool has_pairs = !group_.pairs.empty();
  const Lanes lanes = has_pairs ? Lanes(sum_lanes.width / 2) : sum_lanes;
  const Dim position = has_pairs ? (sum_position - sum_lanes.index) / 2 + lanes.index : sum_position;
  ElementalProgram program(group_);
  for (const Value argument : has_pairs ? group_.pairs : Values{group_.anchor->result()})
    program.add_argument(argument);
  const int result = program.element_at_position(group_.outputs.front(), position);
  const bool has_second = group_.outputs.size() > 1 && group_.summary == nullptr;
  const int second = has_second ? program.element_at_position(group_.outputs[1], position) : -1;

  ProgramPrinter fetch(group_, program, dims_, lanes);
  ProgramPrinter finish(group_, program, dims_, lanes);
  // A load that takes an access for each lane would also take a register for each while it waits.
  std::vector<int> loads = fetch.early_loads();
  std::erase_if(loads, [&](int load) { return !fetch.is_one_access(load); });
  const bool is_constant = fault_sites_of(group_).empty() && std::all_of(loads.begin(), loads.end(), [&](int load) {
                             return group_.inputs[program.instructions()[load].slot].op() == Op::kConstant;
                           });
  if (splits_fetch) {
    ProgramPrinter fetch_shared(group_, program, dims_, lanes);
    const auto shared = std::ranges::stable_partition(loads, [&](int load) { return fetch.may_use(load, indices[0]); });
    body_ += define_fetch("fetch_shared", "Shared", {indices.begin() + 1, indices.end()},
                          {shared.begin(), shared.end()}, fetch_shared, finish, "shared");
    loads.erase(shared.begin(), shared.end());
  }
  body_ += define_fetch("fetch", "Fetched", indices, loads, fetch, finish);
  const std::string pack = finish.print_pack(result);
  std::string second_store;
  if (has_second) {
    const std::string mapped = finish.print_pack(second);
    second_store = fmt::format("    store(out1 + ({}), {});\n", finish.print_dim(position - lanes.index), mapped);
  }
  const std::string start = finish.print_dim(group_.output_spacing.distance_to(position - lanes.index));
  body_ += fmt::format(
      "  [[maybe_unused]] constexpr bool kFetchIsConstant = {};\n"
      "  const auto finish = [&]({}, const auto& result, const Fetched& fetched{}) {{\n"
      "{}    store(out0 + ({}), {});\n    return {};\n  }};\n",
      is_constant, parameters_for(indices), splits_fetch ? ", const Shared& shared" : "",
      finish.statements() + second_store, start, pack, pack);
}

void KernelWriter::define_transform(Value source, Value value, const Dims& indices, const Lanes& lanes,
                                    const Dim& position) {
  ElementalProgram program(group_);
  program.add_argument(source);
  const int result = program.element_at_position(value, position);
  ProgramPrinter fetch(group_, program, dims_, lanes);
  ProgramPrinter transform(group_, program, dims_, lanes);
  body_ += define_fetch("fetch_terms", "Terms", indices, fetch.early_loads(), fetch, transform);
  const std::string pack = transform.print_pack(result);
  body_ += fmt::format(
      "  const auto transform = [&](const auto& result, const Terms& fetched) {{\n{}    return {};\n  }};\n",
      transform.statements(), pack);
}

std::shared_ptr<DeviceFunction> KernelWriter::finish(std::string_view kind, std::string_view attributes) const {
  std::string parameters = extra_parameters_;
  for (size_t slot = 0; slot < group_.inputs.size(); ++slot) {
    // __restrict__ lets the compiler move a load above wait_for_predecessor(), which is safe only for constants.
    const Value input = group_.inputs[slot];
    parameters += fmt::format("const {}* {}in{}, ", storage_type_name(input.dtype()),
                              input.op() == Op::kConstant ? "__restrict__ " : "", slot);
  }
  for (size_t slot = 0; slot < group_.outputs.size(); ++slot) {
    parameters += fmt::format("{}* out{}, ", storage_type_name(group_.outputs[slot].dtype()), slot);
  }
  parameters += "void* workspace, Fault fault, Sweep sweep";
  for (size_t symbol = 0; symbol < symbol_count_; ++symbol) parameters += fmt::format(", Index s{}", symbol);
  const std::string name = "camshaft_" + std::string(kind);
  return DeviceFunction::of(name,
                            fmt::format("{}extern \"C\" __global__ void {} {}({}) {{\n{}}}\n", preamble_, attributes,
                                        name, parameters, body_),
                            target_.architecture);
}

void KernelArguments::launch(Queue& queue, CUfunction function, LaunchShape shape, const Buffers& buffers,
                             std::vector<void*> extra) const {
  const bool goes_back = queue.arranger().next_goes_back();
  queue.arranger().arrange(shape);
  std::vector<void*> arguments = std::move(extra);
  arguments.reserve(arguments.size() + buffers.inputs.size() + buffers.outputs.size() + 3 + symbols_.size());
  const auto add = [&](const auto& value) { arguments.push_back(const_cast<void*>(static_cast<const void*>(&value))); };
  std::for_each(buffers.inputs.begin(), buffers.inputs.end(), add);
  std::for_each(buffers.outputs.begin(), buffers.outputs.end(), add);
  add(buffers.workspace);
  add(buffers.fault);
  add(goes_back);
  // A 32-bit Index takes the low half of each.
  std::for_each(symbols_.begin(), symbols_.end(), add);
  queue.launch(function, shape, arguments.data());
}

int pack_width(const Dim& count, int most) {
  while (most > 1 && !provably_multiple_of(count, most)) most /= 2;
  return most;
}

int full_width(DType dtype) { return static_cast<int>(std::min<size_t>(16 / size_of(dtype), 8)); }

}  // namespace camshaft::cuda
