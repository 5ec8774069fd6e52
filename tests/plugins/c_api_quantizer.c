// Usage: c_api_quantizer MODEL.onnx OUT.onnx
// Calibrates a model of one input, float[n, 64], on two samples: all ones, and all minus threes.
#include <camshaft/c_api.h>
#include <stdio.h>

static int report(CamshaftError* error) {
  if (error == NULL) return 0;
  puts(camshaft_error_message(error));
  camshaft_error_free(error);
  return 1;
}

int main(int count, char** arguments) {
  float numbers[2][64];
  int64_t shape[] = {1, 64};
  CamshaftTensor samples[2];
  for (int sample = 0; sample < 2; ++sample) {
    for (int i = 0; i < 64; ++i) numbers[sample][i] = sample == 0 ? 1.0F : -3.0F;
    samples[sample] = (CamshaftTensor){.dtype = CAMSHAFT_FLOAT32, .rank = 2, .shape = shape, .data = numbers[sample]};
  }
  CamshaftOptions* options;
  if (count != 3 || report(camshaft_options_create(&options))) return 1;
  const int failed = report(camshaft_options_set(options, "device", "cpu")) ||
                     report(camshaft_options_set(options, "precision", "int8")) ||
                     report(camshaft_options_set(options, "ranges", "minmax")) ||
                     report(camshaft_options_set(options, "max-error", "0.5")) ||
                     !report(camshaft_quantize(arguments[1], arguments[2], options, NULL, 0)) ||
                     report(camshaft_quantize(arguments[1], arguments[2], options, samples, 2));
  camshaft_options_free(options);
  return failed;
}
