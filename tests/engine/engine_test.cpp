#include <camshaft/camshaft.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "backends/cpu/backend.h"
#include "base/host_tensor.h"
#include "engine/header_codec.h"
#include "engine/specializer.h"
#include "ir/builder.h"
#include "ir/verify.h"
#include "onnx/import.h"
#include "tools/benchmark.h"

namespace camshaft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::ThrowsMessage;

const Engine& digits() {
  static const Engine engine = Engine::build(EXAMPLE_MODEL, {}, {.device = Device{}, .threads = 1});
  return engine;
}

std::vector<IoValue> blank_images(int64_t count) { return {zero_tensor(DType::kFloat32, {count, 1, 8, 8})}; }

Model portable_digits() {
  Model model = import_onnx_file(EXAMPLE_MODEL);
  optimize_model(model, Precision::kFp32);
  return model;
}

TEST(Engine, GivesOutputShapesBeforeTheRun) {
  const std::vector<Shape> shapes = {{5, 1, 8, 8}};
  EXPECT_THAT(digits().output_shapes(shapes), ElementsAre(Optional(Shape{5}), Optional(Shape{5, 10})));
  const std::vector<Shape> wrong = {{5, 3, 8, 8}};
  EXPECT_THAT([&] { digits().output_shapes(wrong); }, ThrowsMessage<Error>(HasSubstr("size 3 on axis 1, not 1")));
}

TEST(Context, OutlivesItsEngineAndIsOutlivedByItsOutputs) {
  auto context = std::make_unique<Context>(Engine::load_from_bytes(digits().to_bytes(), {.device = Device{}}));
  const Tensor got = context->run(blank_images(3))[1].tensor();
  context.reset();
  EXPECT_TRUE(identical(got, Context(digits()).run(blank_images(3))[1].tensor()));
}

TEST(Context, AsksTheAllocatorForEachOutput) {
  Tensor provided;
  const auto allocate = [&](int output, DType dtype, const Shape& shape) -> std::optional<Tensor> {
    if (output == 0) return std::nullopt;
    return provided = Tensor(dtype, shape);
  };
  const std::vector<IoValue> outputs = Context(digits()).run(blank_images(2), {.allocate = allocate});
  EXPECT_EQ(outputs[0].tensor().shape(), Shape{2});
  EXPECT_EQ(outputs[1].tensor().data(), provided.data());
  EXPECT_TRUE(identical(provided, Context(digits()).run(blank_images(2))[1].tensor()));
}

TEST(Context, RunsIntoLargerBuffersAndRefusesSmallerOnes) {
  Context context(digits());
  const std::vector<Tensor> buffers = {zero_tensor(DType::kInt64, {4}), zero_tensor(DType::kFloat32, {4, 10})};
  EXPECT_THAT([&] { context.run_into(blank_images(5), buffers); }, ThrowsMessage<Error>(HasSubstr("does not hold it")));
  const Tensor got = context.run_into(blank_images(3), buffers)[1].tensor();
  EXPECT_EQ(got.data(), buffers[1].data());
  EXPECT_TRUE(identical(got, context.run(blank_images(3))[1].tensor()));
  EXPECT_THAT(buffers[1].elements<float>().subspan(30), testing::Each(0.0F));
}

TEST(Context, RefusesAnInputOnAnotherDevice) {
  float unread = 0;
  const Tensor image(DType::kFloat32, {1, 1, 8, 8}, &unread, nullptr, {Device::Kind::kCuda, 1});
  EXPECT_THAT(
      [&] {
        Context(digits()).run({{"image", image}});
      },
      ThrowsMessage<Error>(HasSubstr("is on cuda:1, and the engine on cpu")));
}

class SpecializerTest : public testing::Test {
 protected:
  void repeat(Specializer& specializer, int64_t batch) {
    for (int i = 0; i < 100; ++i) specializer.program_for({batch});
  }

  Planner planner_{make_cpu_backend(1), {}, {}};
  Stage stage_{portable_digits(), planner_};
  InputChecker checker_{stage_.model().inputs, Device{}};
};

TEST_F(SpecializerTest, GivesARepeatedShapeItsOwnProgram) {
  Specializer specializer(stage_, planner_, checker_, /*follows_use=*/true);
  EXPECT_EQ(specializer.program_for({4}), stage_.program());
  repeat(specializer, 4);
  specializer.wait_until_idle();
  EXPECT_EQ(to_string(specializer.program_for({4})->graph().parameters()[0].type()), "f32[4, 1, 8, 8]");
  EXPECT_EQ(specializer.program_for({5}), stage_.program());
}

TEST_F(SpecializerTest, FollowsOnlyAFewShapes) {
  Specializer specializer(stage_, planner_, checker_, /*follows_use=*/true);
  for (int64_t batch = 1; batch <= 9; ++batch) repeat(specializer, batch);
  specializer.wait_until_idle();
  EXPECT_NE(specializer.program_for({8}), stage_.program());
  EXPECT_EQ(specializer.program_for({9}), stage_.program());
}

TEST(BackgroundWorker, StoppingEndsTheJobInHandAndDropsTheRest) {
  std::atomic<bool> started = false;
  int finished = 0;
  {
    BackgroundWorker worker;
    for (int i = 0; i < 2; ++i) {
      worker.submit([&] {
        started = true;
        while (!worker.is_stopping()) std::this_thread::yield();
        ++finished;
      });
    }
    while (!started) std::this_thread::yield();
  }
  EXPECT_EQ(finished, 1);
}

TEST(BackgroundWorkerDeathTest, StopsBeforeTheExitHandlersOfWhatAJobLoaded) {
  const auto exit_during_a_job = [] {
    static std::atomic<bool> is_working = false;
    BackgroundWorker worker;
    worker.submit([&] {
      std::atexit([] { _exit(is_working ? 1 : 0); });
      is_working = true;
      while (!worker.is_stopping()) std::this_thread::yield();
      is_working = false;
    });
    while (!is_working) std::this_thread::yield();
    std::exit(2);
  };
  EXPECT_EXIT(exit_during_a_job(), testing::ExitedWithCode(0), "");
}

class PlanStoreTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }
  DiskCache disk() const { return DiskCache(folder_ + "/nested/cache"); }

  const std::string folder_ = testing::TempDir() + "camshaft-plans-" + std::to_string(getpid());
};

TEST_F(PlanStoreTest, SharesPlansThroughTheDiskAndRecordsThoseUsed) {
  PlanStore first({}, disk());
  first.store("used", "cubin");
  first.store("unused", "other");
  PlanStore second({}, disk());
  EXPECT_EQ(second.find("used"), "cubin");
  EXPECT_EQ(second.find("absent"), std::nullopt);
  EXPECT_THAT(second.snapshot(), ElementsAre(testing::Key("used")));
}

TEST_F(PlanStoreTest, IgnoresADamagedEntry) {
  disk().store("key", "cubin");
  const std::filesystem::path entry = *std::filesystem::directory_iterator(disk().folder());
  std::ofstream(entry, std::ios::app) << "x";
  EXPECT_EQ(disk().find("key"), std::nullopt);
  std::filesystem::resize_file(entry, 10);
  EXPECT_EQ(disk().find("key"), std::nullopt);
}

TEST_F(PlanStoreTest, WorksWhereTheFolderCannotBeMade) {
  std::ofstream(folder_) << "a file, not a folder";
  EXPECT_FALSE(disk().is_writable());
  PlanStore store({}, disk());
  store.store("key", "cubin");
  EXPECT_EQ(store.find("key"), "cubin");
}

TEST_F(PlanStoreTest, AnnouncesOnlyTheFirstNewPlan) {
  PlanStore store({{"old", {"cubin"}}}, DiskCache(""));
  int announcements = 0;
  store.on_first_new_plan([&] { ++announcements; });
  EXPECT_EQ(store.find("old"), "cubin");
  EXPECT_EQ(announcements, 0);
  store.store("a", "1");
  store.store("b", "2");
  EXPECT_EQ(announcements, 1);
}

TEST(EngineFile, KeepsTheGraphAndThePlans) {
  const Model model = portable_digits();
  std::string bytes;
  write_engine_file(model, {.plans = {{"key", {"cubin"}}}}, [&](std::string_view part) { bytes += part; });
  const EngineFile file = read_engine_file({bytes}, "the file");
  EXPECT_EQ(file.model.graph->ordered_nodes().size(), model.graph->ordered_nodes().size());
  EXPECT_EQ(file.record.plans.at("key").bytes, "cubin");
  std::string again;
  write_engine_file(file.model, file.record, [&](std::string_view part) { again += part; });
  EXPECT_TRUE(again == bytes);
}

TEST(EngineFile, ADamagedHeaderIsReadOrRefusedEvenWithoutItsChecksum) {
  const Model model = portable_digits();
  BlobWriter blobs;
  const std::string header = encode_header(model, {}, blobs);
  std::string data;
  blobs.write_to([&](std::string_view part) { data += part; });
  int refusals = 0;
  for (size_t i = 0; i < header.size(); i += 3) {
    std::string damaged = header;
    damaged[i] = static_cast<char>(damaged[i] ^ 1 << i % 8);
    try {
      verify_graph(*decode_header(damaged, {data}).model.graph);
    } catch (const Error&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST(EngineFile, RefusesSizesThatDisagreeOnlyAtAHintedShape) {
  const Dim n = Dim::symbol("n");
  Model model{.inputs = {{.name = "x", .dims = Dims{n}}},
              .outputs = {{.name = "y", .dims = Dims{n}}},
              .graph = std::make_unique<Graph>()};
  const Value four = constant(*model.graph, zero_tensor(DType::kFloat32, {4}));
  const Value unguarded = model.graph->add(Op::kReshape, {four}, {}, {{DType::kFloat32, {n}}}).result();
  model.graph->set_results({model.graph->add_parameter({DType::kFloat32, {n}}) + unguarded});
  std::string bytes;
  write_engine_file(model, {.options = {.shapes = {{{"x", {700}}}}}}, [&](std::string_view part) { bytes += part; });
  EXPECT_THAT([&] { Engine::load_from_bytes(bytes, {.device = Device{}}); },
              ThrowsMessage<Error>(HasSubstr("it changes the number of elements")));
}

TEST(EngineFile, RefusesABooleanThatIsNeitherTrueNorFalse) {
  const Tensor flags = zero_tensor(DType::kBool, {2});
  flags.elements<uint8_t>()[1] = 2;
  const Model model{.graph = std::make_unique<Graph>()};
  model.graph->set_results(model.graph->add(Op::kConstant, {}, {{"value", flags}}, {{DType::kBool, {2}}}).results());
  BlobWriter blobs;
  const std::string header = encode_header(model, {}, blobs);
  std::string data;
  blobs.write_to([&](std::string_view part) { data += part; });
  EXPECT_THAT([&] { decode_header(header, {data}); }, ThrowsMessage<Error>(HasSubstr("neither true nor false")));
}

TEST(Benchmark, SummarizesRuns) {
  const Latency latency = summarize({4, 1, 9, 2});
  EXPECT_THAT((std::vector{latency.min, latency.median, latency.mean, latency.p95, latency.max}),
              ElementsAre(1, 3, 4, 9, 9));
}

}  // namespace
}  // namespace camshaft
