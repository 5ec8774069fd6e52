#include "backends/cuda/capture.h"

#include <atomic>
#include <utility>

namespace camshaft::cuda {
namespace {

struct Kept {
  std::shared_ptr<const void> resource;
  Kept* next = nullptr;
};

std::atomic<Kept*> ended = nullptr;

void add_to_ended(void* pointer) {
  auto* kept = static_cast<Kept*>(pointer);
  kept->next = ended.load();
  while (!ended.compare_exchange_weak(kept->next, kept)) {
  }
}

}  // namespace

std::optional<Capture> capture_of(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return std::nullopt;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  Capture capture;
  expect(driver().cuStreamGetCaptureInfo_v3(stream, &status, &capture.id, &capture.graph, nullptr, nullptr, nullptr),
         "use the stream");
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    fail_driver(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "use the stream");
  }
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? std::optional(capture) : std::nullopt;
}

void keep_with(const Capture& capture, std::shared_ptr<const void> resource) {
  constexpr std::string_view kAction = "add to the graph that is being captured";
  auto kept = std::make_unique<Kept>(Kept{std::move(resource)});
  CUuserObject object = nullptr;
  expect(driver().cuUserObjectCreate(&object, kept.get(), add_to_ended, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC), kAction);
  std::ignore = kept.release();
  expect(driver().cuGraphRetainUserObject(capture.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE), kAction);
}

void release_ended_captures() {
  if (ended.load() == nullptr) return;
  for (Kept* kept = ended.exchange(nullptr); kept != nullptr;) delete std::exchange(kept, kept->next);
}

}  // namespace camshaft::cuda
