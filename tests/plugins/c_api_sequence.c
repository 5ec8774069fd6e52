// Usage: c_api_sequence MODEL.onnx DEVICE
// For a model whose output is the sum of its input and its state, prints each step's output.
#include <camshaft/c_api.h>
#include <stdio.h>

static int report(CamshaftError* error) {
  if (error == NULL) return 0;
  puts(camshaft_error_message(error));
  camshaft_error_free(error);
  return 1;
}

static int step(CamshaftSequence* sequence, const CamshaftTensor* input) {
  CamshaftTensor output;
  return report(camshaft_sequence_run(sequence, input, 1, &output, 1)) || printf("%g ", *(float*)output.data) < 0;
}

int main(int count, char** arguments) {
  float three = 3;
  int64_t shape[] = {1};
  const CamshaftTensor input = {.dtype = CAMSHAFT_FLOAT32, .rank = 1, .shape = shape, .data = &three};
  const char* const names[] = {"before"};
  CamshaftOptions* options = NULL;
  CamshaftEngine* engine = NULL;
  CamshaftSequence* sequence = NULL;
  const int failed = count != 3 || report(camshaft_options_create(&options)) ||
                     report(camshaft_options_set(options, "device", arguments[2])) ||
                     report(camshaft_options_add_state(options, "before", "after")) ||
                     report(camshaft_engine_build(arguments[1], options, &engine)) ||
                     report(camshaft_sequence_create(engine, &sequence)) || step(sequence, &input) ||
                     step(sequence, &input) || step(sequence, &input) ||
                     report(camshaft_sequence_reset(sequence, names, &input, 1)) || step(sequence, &input);
  camshaft_sequence_free(sequence);
  camshaft_engine_free(engine);
  camshaft_options_free(options);
  return failed;
}
