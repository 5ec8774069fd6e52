// Builds an engine from the digits model, and asks it about a drawing.
//
//     classify examples/digits/digits.onnx
#include <camshaft/camshaft.h>

#include <algorithm>
#include <iostream>
#include <string_view>

namespace {

constexpr std::string_view kDrawing =
    "..#####."
    ".....##."
    ".....#.."
    "..#####."
    "....#..."
    "...##..."
    "...#...."
    "..##....";

void classify(const char* model_path) {
  camshaft::BuildOptions options;
  options.shapes = {{{"image", {1, 1, 8, 8}}}};
  const camshaft::Engine engine = camshaft::Engine::build(model_path, options);

  const camshaft::Tensor image(camshaft::DType::kFloat32, {1, 1, 8, 8});
  std::transform(kDrawing.begin(), kDrawing.end(), image.elements<float>().begin(),
                 [](char pixel) { return pixel == '#' ? 1.0F : 0.0F; });

  camshaft::Context context(engine);
  const camshaft::NamedValues outputs = context.run({{"image", image}});
  const int64_t digit = outputs.at("digit").tensor().elements<int64_t>()[0];
  std::cout << "a " << digit << ", with probability " << outputs.at("probabilities").tensor().elements<float>()[digit]
            << ", on " << engine.device_description() << "\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: classify digits.onnx\n";
    return 2;
  }
  try {
    classify(argv[1]);
  } catch (const camshaft::Error& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}
