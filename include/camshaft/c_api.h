// The C API, which docs/c.md introduces. It mirrors the C++ API, whose headers say more about each function.
//
// A function that can fail returns null or else an error, which the caller frees. Each *_free takes null too.
#pragma once

#include <camshaft/c_types.h>

// NOLINTBEGIN(modernize-*): this header is C.
#ifdef __cplusplus
extern "C" {
#endif

typedef struct CamshaftError CamshaftError;
typedef struct CamshaftOptions CamshaftOptions;
typedef struct CamshaftEngine CamshaftEngine;      ///< Immutable. Any number of threads may use it.
typedef struct CamshaftContext CamshaftContext;    ///< One thread uses it at a time. It keeps its engine alive.
typedef struct CamshaftSequence CamshaftSequence;  ///< Likewise. It owns the state of one run of steps.

const char* camshaft_version(void);
const char* camshaft_error_message(const CamshaftError* error);
void camshaft_error_free(CamshaftError* error);

CamshaftError* camshaft_load_plugin(const char* path);

// Options. Wherever they are taken, null stands for the defaults.

CamshaftError* camshaft_options_create(CamshaftOptions** options);
/// The names are "device", "precision", "threads", "effort" and "tuning-limit", and the values are those of the command
/// line's options. For models given as bytes, "data-folder" is where their external data is.
/// "check-overflow" is "0" to skip an fp16 build's trial on generated inputs. "weights", "max-error" and "ranges"
/// are for quantizing. "refittable" is "1" for an engine that can be refitted, and each "overridable" adds a weight
/// that a run may feed.
CamshaftError* camshaft_options_set(CamshaftOptions* options, const char* name, const char* value);
/// An input's shape to tune for. Other shapes still run.
CamshaftError* camshaft_options_set_shape(CamshaftOptions* options, const char* input, const int64_t* shape,
                                          int32_t rank);
/// Adds a tensor, which may be an inner one, to those that take the place of the model's outputs.
CamshaftError* camshaft_options_add_output(CamshaftOptions* options, const char* tensor);
/// Adds an input that a sequence carries, and the output that gives its next value, or "" if none does. Setting the
/// option "state" to "auto" adds the pairs that have the usual names.
CamshaftError* camshaft_options_add_state(CamshaftOptions* options, const char* input, const char* output);
void camshaft_options_free(CamshaftOptions* options);

// Engines.

CamshaftError* camshaft_engine_build(const char* onnx_path, const CamshaftOptions* options, CamshaftEngine** engine);
CamshaftError* camshaft_engine_build_from_bytes(const void* onnx, size_t size, const CamshaftOptions* options,
                                                CamshaftEngine** engine);
CamshaftError* camshaft_engine_load(const char* path, const CamshaftOptions* options, CamshaftEngine** engine);
CamshaftError* camshaft_engine_load_from_bytes(const void* bytes, size_t size, const CamshaftOptions* options,
                                               CamshaftEngine** engine);
CamshaftError* camshaft_engine_save(const CamshaftEngine* engine, const char* path);
void camshaft_engine_free(CamshaftEngine* engine);

/// An input or output.
typedef struct CamshaftPort {
  const char* name;
  int32_t dtype;
  int32_t rank;          ///< -1 if it is not known before the run.
  const int64_t* shape;  ///< -1 where the extent varies.
} CamshaftPort;

/// Each gives the ports in the graph's order, and stores their number. They last as long as the engine.
const CamshaftPort* camshaft_engine_inputs(const CamshaftEngine* engine, size_t* count);
const CamshaftPort* camshaft_engine_outputs(const CamshaftEngine* engine, size_t* count);
CamshaftDevice camshaft_engine_device(const CamshaftEngine* engine);

/// What a refittable engine's refit can replace. Other engines have none.
const CamshaftPort* camshaft_engine_weights(const CamshaftEngine* engine, size_t* count);
/// Each makes a new engine, with copies of the `count` named tensors, or with all the weights of another export.
CamshaftError* camshaft_engine_refit(const CamshaftEngine* engine, const char* const* names,
                                     const CamshaftTensor* weights, size_t count, CamshaftEngine** refitted);
CamshaftError* camshaft_engine_refit_from_onnx(const CamshaftEngine* engine, const char* onnx_path,
                                               CamshaftEngine** refitted);

// Quantizing.

/// Writes a model with QuantizeLinear and DequantizeLinear nodes. Either the option "weights" is set, or the precision
/// is "int8" or "fp8" and there are samples. These are host tensors: the model's inputs in order, sample after sample.
CamshaftError* camshaft_quantize(const char* onnx_path, const char* output_path, const CamshaftOptions* options,
                                 const CamshaftTensor* samples, size_t tensor_count);

// Contexts.

CamshaftError* camshaft_context_create(const CamshaftEngine* engine, CamshaftContext** context);
void camshaft_context_free(CamshaftContext* context);

/// Takes a tensor for each input, on the host or the engine's device, and fills in one for each output. Their shapes,
/// and their elements unless the allocator gave the memory, last until the context's next run or its end.
///
/// Outputs are on the GPU if any input is. The work may then only have been enqueued on the context's stream.
CamshaftError* camshaft_context_run(CamshaftContext* context, const CamshaftTensor* inputs, size_t input_count,
                                    CamshaftTensor* outputs, size_t output_count);

/// Called in a run as soon as an output's type and shape are known, which `tensor` holds. It may set `data` and
/// `device` to `bytes` of memory that overlap no other output, though they may overlap inputs. If it leaves `data`
/// null, the context allocates.
typedef void (*CamshaftAllocator)(void* user_data, size_t output, size_t bytes, CamshaftTensor* tensor);
/// A null allocator restores the default.
CamshaftError* camshaft_context_set_allocator(CamshaftContext* context, CamshaftAllocator allocator, void* user_data);

/// Sends later work to the caller's cudaStream_t, where null is the default stream.
CamshaftError* camshaft_context_set_stream(CamshaftContext* context, void* stream);
/// Waits for all enqueued work, and fails if it met an index out of range.
CamshaftError* camshaft_context_synchronize(CamshaftContext* context);

// Sequences, for an engine that was built with state.

CamshaftError* camshaft_sequence_create(const CamshaftEngine* engine, CamshaftSequence** sequence);
void camshaft_sequence_free(CamshaftSequence* sequence);
/// Takes one step, as camshaft_context_run() does but without the inputs and outputs that are state, and waits for it.
/// If it fails, the state is as it was.
CamshaftError* camshaft_sequence_run(CamshaftSequence* sequence, const CamshaftTensor* inputs, size_t input_count,
                                     CamshaftTensor* outputs, size_t output_count);
/// Starts again from copies of `count` tensors, for the inputs that `names` gives. The rest starts as zeros.
CamshaftError* camshaft_sequence_reset(CamshaftSequence* sequence, const char* const* names,
                                       const CamshaftTensor* state, size_t count);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
