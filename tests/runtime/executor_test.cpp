#include "runtime/executor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <numeric>
#include <random>

#include "ir/builder.h"
#include "ir/verify.h"
#include "reference/interpreter.h"
#include "runtime/simulated_gpu.h"

namespace camshaft {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

Tensor ramp(const Shape& shape, double first = 0) {
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), first);
  return tensor_of_doubles(kFloat32, shape, values);
}

Tensor ints(const Shape& shape, const Ints& values, DType dtype = kInt64) {
  return tensor_of_ints(dtype, shape, values);
}

/// The simulated GPU's memory is the host's, so a tensor crosses by changing its label.
Tensor on(Device device, const Tensor& x) { return {x.dtype(), x.shape(), x.data(), x.owner(), device}; }
Tensor on_gpu(const Tensor& x) { return on(SimulatedGpu::kDevice, x); }

/// A kernel of its own, whatever the fusion rules.
Value running_sum(Value x) { return prefix(x, 0, Combiner::kSum); }

Regions regions_of(std::unique_ptr<Graph> first, std::unique_ptr<Graph> second = nullptr) {
  Regions regions;
  regions.push_back(std::move(first));
  if (second) regions.push_back(std::move(second));
  return regions;
}

class ExecutorTest : public testing::Test {
 protected:
  Value input(DType dtype, Dims dims) { return graph.add_parameter({dtype, std::move(dims)}); }

  void build(Values results) {
    graph.set_results(std::move(results));
    verify_graph(graph);
    program = std::make_shared<Program>(graph, gpu, PlanOptions());
    executor = std::make_unique<Executor>(program);
  }

  /// Runs with fresh counts, and compares with the interpreter.
  Tensors run(const Tensors& inputs, const RunOptions& options = {}) {
    gpu->counts = {};
    Tensors outputs = executor->run(inputs, options);
    Tensors host_inputs;
    for (const Tensor& tensor : inputs) host_inputs.push_back(on({}, tensor));
    const Tensors expected = interpret(graph, host_inputs);
    EXPECT_EQ(outputs.size(), expected.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      EXPECT_TRUE(identical(on({}, outputs[i]), expected[i])) << "output " << i;
    return outputs;
  }

  /// Runs with each output that `targets` has written there, and gives the number of copies that this took.
  int copies_to_run_into(const Tensors& inputs, const Tensors& targets) {
    Tensors originals;
    for (const Tensor& tensor : inputs) originals.push_back(copy_of(on({}, tensor)));
    RunOptions options;
    options.allocate_output = [&](int output, DType, const Shape&) {
      return output < std::ssize(targets) ? std::optional(targets[output]) : std::nullopt;
    };
    gpu->counts = {};
    const Tensors outputs = executor->run(inputs, options);
    const Tensors expected = interpret(graph, originals);
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(identical(on({}, outputs[i]), expected[i])) << i;
    for (size_t i = 0; i < targets.size(); ++i) EXPECT_EQ(outputs[i].data(), targets[i].data());
    return gpu->counts.copies;
  }

  /// Adds x to a total, and stacks the totals. `go_on` gets the iteration and the new total.
  Values summing_loop(Value limit, Value x, const std::function<Value(Value, Value)>& go_on) {
    auto body = std::make_unique<Graph>();
    const Value iteration = body->add_parameter({kInt64, {}});
    const Value before = body->add_parameter(x.type());
    const Value total = before + body->add_parameter(x.type()) + cast(iteration, kFloat32);
    body->set_results({go_on(iteration, total), total, total});
    const Dim trips = Dim::symbol("trips");
    return graph
        .add(Op::kLoop, {limit, scalar(graph, kBool, 1), x, x},
             {{"carried_count", int64_t{1}}, {"defines", Dims{trips}}}, {x.type(), {kFloat32, {trips, x.dim(0)}}},
             regions_of(std::move(body)))
        .results();
  }

  const Dim n = Dim::symbol("n");
  Graph graph;
  std::shared_ptr<SimulatedGpu> gpu = std::make_shared<SimulatedGpu>();
  std::shared_ptr<Program> program;
  std::unique_ptr<Executor> executor;
};

TEST_F(ExecutorTest, ASequencesSmallHostValuesAreNotCopiedAcrossTheBus) {
  build({running_sum(input(kFloat32, {n}))});
  const RunOptions step{.outputs_on_host = true, .shapes_grow = true};
  const Tensors first = run({ramp({4})}, step);
  run({ramp({4}, 7)}, step);
  EXPECT_EQ(gpu->counts.uploads + gpu->counts.downloads, 0);
  EXPECT_EQ(gpu->counts.waits, 1);
  EXPECT_TRUE(identical(first[0], tensor_of_doubles(kFloat32, {4}, std::vector<double>{0, 1, 3, 6})));

  run({ramp({1000})}, step);
  EXPECT_EQ(gpu->counts.uploads, 1);
  EXPECT_EQ(gpu->counts.downloads, 0);
}

TEST_F(ExecutorTest, AProgramAloneTouchesNoDevice) {
  graph.set_results({running_sum(input(kFloat32, {n}))});
  const Program alone(graph, gpu, PlanOptions());
  EXPECT_EQ(gpu->counts.allocations + gpu->counts.streams + gpu->counts.prepared, 0);
}

TEST_F(ExecutorTest, WorkOnTheDeviceNeitherWaitsNorCopies) {
  build({reshape(running_sum(running_sum(input(kFloat32, {n, 4}))), {n * 4})});
  run({on_gpu(ramp({3, 4}))});
  EXPECT_EQ(gpu->counts.waits + gpu->counts.uploads + gpu->counts.copies, 0);
}

TEST_F(ExecutorTest, ARepeatedShapePlansNothingAndKeepsItsAddresses) {
  const Value x = input(kFloat32, {n});
  graph.require(less(0, n), {"it is empty", ""});
  build({running_sum(x), running_sum(running_sum(-x))});
  const Tensors inputs{on_gpu(ramp({5}))};
  const void* address = run(inputs)[1].data();
  run({on_gpu(ramp({6}))});
  EXPECT_EQ(run(inputs)[1].data(), address);
  EXPECT_EQ(gpu->counts.prepared + gpu->counts.schedules + gpu->counts.allocations, 0);

  gpu->is_idle = true;
  const size_t before = heap_allocations();
  executor->run(inputs);
  EXPECT_LE(heap_allocations() - before, 8U);  // The list of outputs, and the shape and owner of each.
}

TEST_F(ExecutorTest, MisalignedAndHostInputsAreCopied) {
  build({running_sum(input(kFloat32, {4}))});
  const Tensor whole = ramp({5});
  run({on_gpu(Tensor(kFloat32, {4}, whole.elements<float>().data() + 1))});
  EXPECT_EQ(gpu->counts.copies, 1);
  EXPECT_TRUE(run({ramp({4})}, {.outputs_on_host = true})[0].device().is_cpu());
  EXPECT_EQ(gpu->counts.uploads, 1);
}

TEST_F(ExecutorTest, OutputsShareMemoryWithNothing) {
  const Value x = input(kFloat32, {8});
  const Value sum = running_sum(x);
  build({x, constant(graph, ramp({8})), sum, sum, reshape(sum, {2, 4}), slice_axis(sum, 0, 4, 4)});
  const Tensors inputs{on_gpu(ramp({8}))};
  for (const bool on_host : {false, true, false}) {
    for (const Tensor& output : run(inputs, {.outputs_on_host = on_host})) {
      EXPECT_NE(output.elements<float>().back(), -1);
      std::ranges::fill(output.elements<float>(), -1);
    }
    EXPECT_TRUE(identical(on({}, inputs[0]), ramp({8})));
  }
}

TEST_F(ExecutorTest, KernelsWriteToTheCallersOutputs) {
  const Value x = input(kFloat32, {n});
  build({unsqueeze(running_sum(x), 0), running_sum(-x), x});
  const Tensors given{on_gpu(ramp({6})), ramp({6}), on_gpu(ramp({6}))};
  std::vector<int> asked;
  RunOptions options;
  options.allocate_output = [&](int output, DType, const Shape&) {
    asked.push_back(output);
    return given[output];
  };
  const Tensors outputs = run({on_gpu(ramp({6}, 3))}, options);
  for (size_t i = 0; i < given.size(); ++i) EXPECT_EQ(outputs[i].data(), given[i].data());
  EXPECT_THAT(asked, testing::UnorderedElementsAre(0, 1, 2));
  EXPECT_EQ(gpu->counts.copies, 1);
  EXPECT_EQ(gpu->counts.downloads, 1);
  EXPECT_THAT([&] { run({ramp({7})}, options); }, ThrowsMessage<Error>(HasSubstr("memory given for it is f32[6]")));
}

Tensor part_of(const Tensor& whole, int64_t first, int64_t count) {
  return on_gpu(Tensor(kFloat32, {count}, whole.elements<float>().data() + first, whole.owner()));
}

TEST_F(ExecutorTest, AnOutputTakesTheMemoryOfAnInputThatHasBeenRead) {
  const Value x = input(kFloat32, {n});
  input(kFloat32, {n});
  build({running_sum(running_sum(x))});
  const Tensor whole = ramp({16});
  for (const int64_t first : {0, 4, 8}) {
    EXPECT_EQ(copies_to_run_into({part_of(whole, 0, 8), part_of(whole, 8, 8)}, {part_of(whole, first, 8)}), 0);
  }
}

TEST_F(ExecutorTest, AnElementwiseKernelWorksInPlaceOnlyAtTheSamePositions) {
  const Value x = input(kFloat32, {n});
  build({running_sum(x) * x});
  const Tensor whole = ramp({12});
  EXPECT_EQ(copies_to_run_into({part_of(whole, 0, 8)}, {part_of(whole, 0, 8)}), 0);
  EXPECT_EQ(copies_to_run_into({part_of(whole, 0, 8)}, {part_of(whole, 4, 8)}), 1);
}

TEST_F(ExecutorTest, AnInputThatIsStillNeededIsWrittenLast) {
  const Value x = input(kFloat32, {8});
  const Value y = input(kFloat32, {8});
  const Value z = input(kFloat32, {8});
  // Read by the writer, by a branch beside the writer, and by the caller.
  build({running_sum(x), -y, -z, running_sum(y), slice_axis(z, 0, 4, 4)});
  const Tensors inputs{on_gpu(ramp({8})), on_gpu(ramp({8}, 1)), on_gpu(ramp({8}, 2))};
  EXPECT_EQ(copies_to_run_into(inputs, inputs), 4);
}

TEST_F(ExecutorTest, OnlyShapesThatKeepComingAreExpectedToRepeat) {
  build({running_sum(input(kFloat32, {n}))});
  for (int pass = 0; pass < 16; ++pass) {
    for (int64_t extent = 1; extent <= 300; ++extent) {
      run({ramp({extent})});
      ASSERT_EQ(gpu->counts.schedules, pass == 0 ? 1 : 0);
      ASSERT_EQ(gpu->counts.repeats_expected, pass == 15 ? 1 : 0);
    }
  }
  run({ramp({1000})});
  run({ramp({1000})});
  EXPECT_EQ(gpu->counts.repeats_expected, 1);
}

TEST_F(ExecutorTest, OutputsOutliveTheExecutorAndStayWithTheirStream) {
  build({running_sum(input(kFloat32, {3}))});
  const void* first_address = run({ramp({3})})[0].data();
  int other_stream = 0;
  executor->stream().attach(&other_stream);
  Tensors outputs = run({ramp({3})});
  EXPECT_NE(outputs[0].data(), first_address);
  executor.reset();
  EXPECT_THAT(outputs[0].elements<float>(), ElementsAre(0, 1, 3));
  outputs.clear();
  EXPECT_EQ(*gpu->bytes_in_use, 0U);
}

TEST_F(ExecutorTest, TheWritersOfAConcatWaitOnlyForWhatTheyRead) {
  const Value x = input(kFloat32, {n, 4});
  const Value first = running_sum(x);
  const Value apart = running_sum(input(kFloat32, {n, 4}));
  build({running_sum(concat({first, apart, running_sum(first)}, 0))});
  for (const int64_t rows : {0, 3}) run({on_gpu(ramp({rows, 4})), on_gpu(ramp({rows, 4}, 50))});
  EXPECT_THAT(gpu->dependencies, ElementsAre(IsEmpty(), IsEmpty(), ElementsAre(0), ElementsAre(1, 2)));
}

TEST_F(ExecutorTest, BranchesDependOnlyOnTheirData) {
  const Value root = running_sum(input(kFloat32, {64}));
  const Value left = running_sum(running_sum(root));
  const Value right = sort(running_sum(root), 0, true, 64).values;
  build({left + right + root});
  run({ramp({64})});
  using Steps = std::vector<int>;
  EXPECT_THAT(gpu->dependencies, ElementsAre(Steps{}, Steps{0}, Steps{1}, Steps{0}, Steps{3}, Steps{2, 4}));
}

TEST_F(ExecutorTest, EmptyStepsAreSkipped) {
  const Value x = input(kFloat32, {n, 2});
  build({running_sum(x), reduce(running_sum(-x), {0}, Combiner::kSum)});
  run({ramp({0, 2})});
  EXPECT_EQ(gpu->counts.launched, 1);
}

TEST_F(ExecutorTest, ArithmeticOnShapesRunsOnTheHostOnce) {
  const Value x = input(kFloat32, {n});
  const Value size = cast(floor(cast(dim_value(graph, n), kFloat32) * 0.7), kInt64);
  const Dim kept = read_dims(size, {0, kMaxExtent}, "kept")[0];
  graph.require(less_equal(kept, n), {"too many", ""});
  build({running_sum(slice_axis(x, 0, 0, kept)), size + 1});
  for (const int64_t extent : {10, 3, 10}) {
    EXPECT_EQ(run({on_gpu(ramp({extent}))})[0].element_count(), extent * 7 / 10);
    EXPECT_EQ(gpu->counts.waits + gpu->counts.downloads + gpu->counts.uploads, 0);
  }
}

TEST_F(ExecutorTest, SizesFromInputsAreReadOnTheHostAndGuarded) {
  const Value x = input(kFloat32, {n});
  const Dim k = read_dims(input(kInt64, {1}) * 2, {}, "k")[0];
  build({sort(x, 0, true, k).positions});
  EXPECT_FALSE(program->reads_on_host(0));
  EXPECT_TRUE(program->reads_on_host(1));
  const Tensor data = on_gpu(ramp({5}));
  EXPECT_THAT([&] { run({data, ints({1}, {3})}); }, ThrowsMessage<Error>(HasSubstr("elements are asked for")));
  EXPECT_EQ(gpu->counts.prepared, 0);
  run({data, ints({1}, {2})});
  EXPECT_EQ(gpu->counts.waits, 0);
  run({data, on_gpu(ints({1}, {1}))});
}

TEST_F(ExecutorTest, IndependentCountsShareOneWait) {
  const Value x = input(kFloat32, {n});
  build({gather(x, 0, {nonzero(less(x, 2.0))}), gather(running_sum(x), 0, {nonzero(less(2.0, x))})});
  for (const int64_t extent : {7, 2, 0}) {
    run({on_gpu(ramp({extent}))});
    EXPECT_EQ(gpu->counts.waits, 1);
  }
}

TEST_F(ExecutorTest, WorkOnWeightsWaitsUntilItIsNeeded) {
  const Value x = input(kFloat32, {n});
  Value y = reduce(gather(x, 0, {nonzero(less(x, 2.0))}), {0}, Combiner::kSum);
  for (int layer = 0; layer < 3; ++layer) {
    y = reduce(y + running_sum(-running_sum(constant(graph, ramp({8}, layer)))), {0}, Combiner::kMax);
  }
  build({y});
  run({ramp({5})});
  const std::vector<StepInfo> steps = program->steps();
  const auto wait = std::ranges::find(steps, StepInfo::Kind::kReadDim, &StepInfo::kind);
  EXPECT_EQ(std::ranges::find(steps.begin(), wait, "prefix", &StepInfo::operation), wait);
}

TEST_F(ExecutorTest, OnlyTheBranchTakenEnforcesItsGuards) {
  const Value x = input(kFloat32, {n});
  auto pairs = std::make_unique<Graph>();
  pairs->set_results({reduce(reshape(pairs->add_parameter(x.type()), {n / 2, 2}), {1}, Combiner::kSum, false)});
  auto same = std::make_unique<Graph>();
  same->set_results({same->add_parameter(x.type())});
  const Dim m = Dim::symbol("m");
  const Value chosen = graph
                           .add(Op::kIf, {input(kBool, {}), x}, {{"defines", Dims{m}}}, {{kFloat32, {m}}},
                                regions_of(std::move(pairs), std::move(same)))
                           .result();
  build({chosen, running_sum(chosen)});
  run({on_gpu(ramp({5})), ints({}, {0}, kBool)});
  EXPECT_THAT([&] { run({ramp({5}), ints({}, {1}, kBool)}); }, ThrowsMessage<Error>(HasSubstr("cannot be reshaped")));
  run({on_gpu(ramp({6})), ints({}, {1}, kBool)});
  EXPECT_EQ(gpu->counts.waits + gpu->counts.copies, 0);
}

TEST_F(ExecutorTest, ACountedLoopNeverWaits) {
  const Value limit = input(kInt64, {});
  build(summing_loop(limit, input(kFloat32, {n}), [](Value i, Value) { return scalar(i.graph(), kBool, 1); }));
  for (const int64_t trips : {0, 1, 70}) {
    run({ints({}, {trips}), on_gpu(ramp({10000}))});
    EXPECT_EQ(gpu->counts.waits, 0);
    EXPECT_LE(gpu->counts.schedules, 1);
  }
}

TEST_F(ExecutorTest, TripsOfAFixedShapeShareOneScheduleAndFewUploads) {
  const Value limit = input(kInt64, {});
  build(summing_loop(limit, input(kFloat32, {n}), [](Value i, Value) { return scalar(i.graph(), kBool, 1); }));
  run({ints({}, {600}), on_gpu(ramp({4}))});
  EXPECT_EQ(gpu->counts.schedules, 1);
  EXPECT_EQ(gpu->counts.prepared, 1);
  EXPECT_GT(gpu->counts.repeats_expected, 0);
  EXPECT_LE(gpu->counts.uploads, 3);
}

TEST_F(ExecutorTest, AConditionOnTheIterationNeverWaits) {
  const Value limit = integer_scalar(graph, kInt64, std::numeric_limits<int64_t>::max());
  build(summing_loop(limit, input(kFloat32, {n}), [](Value i, Value) { return less(i * i, 50); }));
  EXPECT_THAT(run({on_gpu(ramp({3}))})[1].shape(), ElementsAre(9, 3));
  EXPECT_EQ(gpu->counts.waits, 0);
}

TEST_F(ExecutorTest, ALoopOnDataRunsUntilDoneOrInterrupted) {
  const Value limit = integer_scalar(graph, kInt64, std::numeric_limits<int64_t>::max());
  build(summing_loop(limit, input(kFloat32, {n}),
                     [](Value, Value total) { return less(reduce(total, {0}, Combiner::kMax, false), 1e6); }));
  RunOptions impatient;
  impatient.poll = [polls = 0]() mutable {
    if (++polls == 5) throw Error("interrupted");
  };
  EXPECT_THAT([&] { run({ramp({2})}, impatient); }, ThrowsMessage<Error>(HasSubstr("interrupted")));
  EXPECT_GT(run({ramp({2})})[1].shape()[0], 1024);
}

TEST_F(ExecutorTest, CarriedValuesGrowAndSwap) {
  const Value x = input(kFloat32, {n});
  const Dims inner{Dim::symbol("a"), Dim::symbol("b")};
  auto body = std::make_unique<Graph>();
  body->add_parameter({kInt64, {}});
  const Value a = body->add_parameter({kFloat32, {inner[0]}});
  const Value b = body->add_parameter({kFloat32, {inner[1]}});
  body->set_results({scalar(*body, kBool, 1), b, concat({a, -b}, 0)});
  const Dims outer{Dim::symbol("c"), Dim::symbol("d")};
  build(graph
            .add(Op::kLoop, {integer_scalar(graph, kInt64, 6), scalar(graph, kBool, 1), x, x},
                 {{"carried_count", int64_t{2}}, {"defines", outer}}, {{kFloat32, {outer[0]}}, {kFloat32, {outer[1]}}},
                 regions_of(std::move(body)))
            .results());
  EXPECT_EQ(run({ramp({2})})[1].element_count(), 42);
}

TEST_F(ExecutorTest, StringsStayOnTheHost) {
  const Value words = input(kString, {3});
  const Value scores = input(kFloat32, {3});
  const Value ranked = gather(words, 0, {sort(scores, 0, true, 3).positions});
  build({ranked, select(equal(ranked, words), scores, -1.0)});
  const Tensor text(kString, {3});
  std::ranges::copy(std::vector<std::string>{"a", "b", "c"}, text.elements<std::string>().begin());
  EXPECT_THAT(run({text, on_gpu(ramp({3}))})[0].elements<std::string>(), ElementsAre("c", "b", "a"));
}

TEST_F(ExecutorTest, ABadIndexIsReportedOnceAndHarmsNoLaterRun) {
  const Value x = input(kFloat32, {4});
  build({gather(x, 0, {input(kInt64, {1})})});
  const Tensors bad{ramp({4}), ints({1}, {4})};
  const auto is_reported = ThrowsMessage<Error>(HasSubstr("out of range"));
  EXPECT_THAT([&] { executor->run(bad, {.outputs_on_host = true}); }, is_reported);
  executor->run(bad);
  EXPECT_THAT([&] { executor->synchronize(); }, is_reported);
  run({ramp({4}), ints({1}, {-1})}, {.outputs_on_host = true});
}

TEST_F(ExecutorTest, WrongInputsAreRefused) {
  const Value x = input(kFloat32, {n, 2});
  build({x + input(kFloat32, {n, 2})});
  run({ramp({3, 2}), ramp({3, 2})});
  for (const Tensor& wrong : {ramp({4, 2}), ramp({3, 3}), ramp({6}), zero_tensor(kInt32, {3, 2})}) {
    EXPECT_THAT([&] { run({ramp({3, 2}), wrong}); }, ThrowsMessage<Error>(HasSubstr("the model takes f32[n, 2]")));
  }
  EXPECT_THROW(run({ramp({3, 2})}), Error);
  EXPECT_THROW(run({ramp({3, 2}), on({Device::Kind::kCuda, 1}, ramp({3, 2}))}), Error);
}

TEST_F(ExecutorTest, RunningOutOfMemoryHarmsNoLaterRun) {
  build({running_sum(running_sum(input(kFloat32, {n})))});
  gpu->memory_limit_bytes = 40000;
  run({ramp({1000})});
  EXPECT_THAT([&] { run({ramp({5000})}); }, ThrowsMessage<Error>(HasSubstr("out of memory")));
  run({ramp({3000})});
  EXPECT_LE(executor->peak_memory_bytes(), gpu->memory_limit_bytes);
}

TEST_F(ExecutorTest, EverChangingShapesLeaveMemoryBounded) {
  build({running_sum(running_sum(input(kFloat32, {n})))});
  gpu->is_idle = true;
  constexpr int64_t kMostElements = 4 << 20;
  const Tensor data(kFloat32, {kMostElements});
  for (int64_t extent = 1; extent < kMostElements; extent += kMostElements / 1000) {
    executor->run(Tensors{on_gpu(Tensor(kFloat32, {extent}, data.data()))});
  }
  EXPECT_LT(executor->peak_memory_bytes(), 10 * data.size_bytes());
  EXPECT_LT(gpu->counts.allocations, 150);
}

TEST_F(ExecutorTest, ProfilesLeaveOutThePixelsThatAConvolutionStridesOver) {
  const Window window{{2}, {5}, {1}, {0}, {0}};
  build({conv(input(kFloat32, {1, 20, 3}), constant(graph, ramp({7, 2, 3})), window, 1)});
  EXPECT_EQ(executor->profile(Tensors{ramp({1, 20, 3})}, 1).at(0).bytes, 4 * (4 * 2 * 3 + 7 * 2 * 3 + 4 * 7));
}

TEST_F(ExecutorTest, ProfilesCountTrafficAndArithmetic) {
  const Value a = input(kFloat32, {n, 8});
  build({reshape(matmul_transposed(a, constant(graph, ramp({4, 8}))), {n * 4})});
  const std::vector<StepInfo> steps = program->steps();
  ASSERT_EQ(steps.size(), 2U);
  EXPECT_EQ(steps[1].kind, StepInfo::Kind::kView);
  const std::vector<StepProfile> profile = executor->profile(Tensors{ramp({3, 8})}, 2);
  ASSERT_EQ(profile.size(), 1U);
  EXPECT_EQ(profile[0].info.operation, "matmul");
  EXPECT_THAT(profile[0].info.origins, IsEmpty());
  EXPECT_EQ(profile[0].tactic, "interpreted");
  EXPECT_EQ(profile[0].flops, 2 * 3 * 4 * 8);
  EXPECT_EQ(profile[0].bytes, 4 * (3 * 8 + 4 * 8 + 3 * 4));
  EXPECT_DOUBLE_EQ(profile[0].floor_milliseconds, 1000 * profile[0].flops / gpu->peak_rates()->float32_flops);
  EXPECT_EQ(program->weight_bytes(), 4U * 4 * 8);
  EXPECT_THAT(steps[1].reads, ElementsAre(0));
}

/// A vector made from two others by a kernel, a view, or a wait for the device.
Value random_step(std::mt19937& random, Value a, Value b) {
  const Dim shorter = min(a.dim(0), b.dim(0));
  switch (random() % 8) {
    case 0: return slice_axis(a, 0, a.dim(0) / 8 * 4, a.dim(0) - a.dim(0) / 8 * 4);
    case 1: return reshape(running_sum(unsqueeze(a, 1)), a.dims());
    case 2: return sort(concat({a, b}, 0), 0, true, shorter).values;
    case 3: return gather(a, 0, {nonzero(less(mod(a, 7.0), 6.0))});
    case 4: return running_sum(constant(a.graph(), ramp({64}, random() % 9)));
    case 5: return a + reduce(running_sum(b), {0}, Combiner::kSum);
    default: return mod(slice_axis(a, 0, 0, shorter) + slice_axis(b, 0, 0, shorter), 97.0);
  }
}

class RandomGraphTest : public ExecutorTest, public testing::WithParamInterface<int> {};

TEST_P(RandomGraphTest, MatchesTheInterpreter) {
  std::mt19937 random(GetParam());
  Values values{input(kFloat32, {n})};
  const auto pick = [&] { return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 10)]; };
  for (int step = 0; step < 30; ++step) {
    const Value first = pick();
    values.push_back(random_step(random, first, pick()));
  }
  build({pick(), pick(), pick(), values.back(), values[15]});
  Tensors held;
  for (const int64_t extent : {100, 0, 9, 100}) held = run({on_gpu(ramp({extent}, random() % 9))});

  const Tensor whole = ramp({held[0].element_count() + 104});
  const Tensor x = part_of(whole, 0, 100);
  const int64_t count = run({x})[0].element_count();
  if (count <= whole.element_count() - 4) copies_to_run_into({x}, {part_of(whole, random() % 2 * 4, count)});
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphTest, testing::Range(0, 50));

}  // namespace
}  // namespace camshaft
