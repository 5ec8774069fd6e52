// The C interface for custom operators. A plugin is a shared library that exports camshaft_plugin() and links to
// nothing of Camshaft's. docs/plugins.md introduces it, and plugin_helpers.h wraps it for C++.
//
// An operator is a few functions with no state: all that they need comes with each call. They may be called from
// several threads at once, and must not throw. Pointers that they are given last until they return.
#pragma once

#include <camshaft/c_types.h>

// NOLINTBEGIN(modernize-*,performance-enum-size): this header is C.
#ifdef __cplusplus
extern "C" {
#endif

/// It changes whenever the structures below do. Camshaft refuses a plugin of a version that it does not know.
#define CAMSHAFT_PLUGIN_ABI 1

/// One of the ONNX node's attributes, as a host tensor: int64, float32 or string, of rank 0 or 1, or the tensor itself.
typedef struct CamshaftAttribute {
  const char* name;
  CamshaftTensor value;
} CamshaftAttribute;

/// Stands for an integer that may depend on the engine's input shapes. It is valid within one inference.
typedef int32_t CamshaftDim;

typedef struct CamshaftType {
  int32_t dtype;
  int32_t rank;
  const CamshaftDim* dims;
} CamshaftType;

enum {
  CAMSHAFT_DIM_ADD = 0,
  CAMSHAFT_DIM_SUBTRACT = 1,
  CAMSHAFT_DIM_MULTIPLY = 2,
  CAMSHAFT_DIM_DIVIDE = 3,  ///< Rounds down. The divisor is required to be positive.
  CAMSHAFT_DIM_MIN = 4,
  CAMSHAFT_DIM_MAX = 5,
  CAMSHAFT_DIM_EQUAL = 6,  ///< This and the next give 1 or 0.
  CAMSHAFT_DIM_LESS_EQUAL = 7,
};

/// One node, while the engine is built. Each function takes the structure that it came from.
typedef struct CamshaftInference CamshaftInference;
struct CamshaftInference {
  const CamshaftAttribute* attributes;
  size_t attribute_count;
  const CamshaftType* inputs;
  size_t input_count;
  size_t output_count;

  CamshaftDim (*number)(CamshaftInference*, int64_t value);
  CamshaftDim (*combine)(CamshaftInference*, int32_t operation, CamshaftDim a, CamshaftDim b);
  /// Whether `dim` is the same in every run. If so, it is stored in `value`.
  int (*is_number)(CamshaftInference*, CamshaftDim dim, int64_t* value);

  /// To be called for each output.
  void (*set_output)(CamshaftInference*, size_t output, CamshaftType type);
  void (*set_workspace_bytes)(CamshaftInference*, CamshaftDim bytes);
  /// Fails with `cause` the build, or else each run, in which `condition` is 0. The kernels may rely on it.
  void (*require)(CamshaftInference*, CamshaftDim condition, const char* cause);
  /// Fails the build, once the operator's function has returned.
  void (*fail)(CamshaftInference*, const char* cause);
};

/// One node, in one run. Tensors and workspace are on the kernel's device, aligned to 16 bytes, and do not overlap.
typedef struct CamshaftCall CamshaftCall;
struct CamshaftCall {
  const CamshaftAttribute* attributes;
  size_t attribute_count;
  const CamshaftTensor* inputs;  ///< Not to be written to.
  size_t input_count;
  const CamshaftTensor* outputs;
  size_t output_count;
  void* workspace;  ///< It holds nothing from one call to the next.
  size_t workspace_bytes;
  void* stream;  ///< The cudaStream_t to enqueue on. Its context is current.

  /// Fails the run, once the kernel has returned.
  void (*fail)(CamshaftCall*, const char* cause);
};

typedef struct CamshaftOperator {
  const char* domain;
  const char* name;
  /// Engine files record it, and load only with an equal one. Raise it when `infer` comes to give other answers.
  int32_t version;
  void (*infer)(CamshaftInference*);
  /// One of the two may be null. Without run_cuda, an engine on a GPU copies the tensors to the host and back.
  /// Neither is called when every output is empty.
  void (*run_cpu)(CamshaftCall*);
  void (*run_cuda)(CamshaftCall*);
} CamshaftOperator;

typedef struct CamshaftPlugin {
  int32_t abi;  ///< CAMSHAFT_PLUGIN_ABI. It comes first in every version.
  const CamshaftOperator* operators;
  size_t operator_count;
} CamshaftPlugin;

/// The plugin defines this. What it returns lasts as long as the process.
__attribute__((visibility("default"))) const CamshaftPlugin* camshaft_plugin(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,performance-enum-size)
