// Registers the kernels as onnxruntime's custom operators.
//
// onnxruntime's wheel has no header, so the little that is needed of its C API is declared here.
// That API is a table of functions which only ever grows, so their positions hold in every version.

#include "operators.h"

typedef struct Status Status;  // NULL is success.
typedef struct Context Context;
typedef struct Value Value;
typedef struct Domain Domain;
typedef struct Options Options;
typedef struct Operator Operator;
typedef void (*Function)(void);

enum { API_VERSION = 24, OPERATOR_VERSION = 16, FLOAT_TYPE = 1, FAILURE = 1, MAX_INPUTS = 5 };

static const Function* api;

#define API(position, ...) ((Status * (*)(__VA_ARGS__)) api[position])
#define CreateStatus API(0, int, const char*)
#define CreateCustomOpDomain API(26, const char*, Domain**)
#define CustomOpDomain_Add API(27, Domain*, const Operator*)
#define AddCustomOpDomain API(28, Options*, Domain*)
#define GetTensorMutableData API(51, Value*, float**)
#define KernelContext_GetInput API(90, const Context*, size_t, Value**)
#define KernelContext_GetOutput API(91, Context*, size_t, const int64_t*, size_t, Value**)
#define KernelContext_ParallelFor \
  API(274, const Context*, void (*)(void*, size_t), size_t, size_t, void*)
#define GetTensorElementTypeAndShapeDataReference \
  API(414, const Value*, int*, const int64_t**, size_t*)

// OrtCustomOp as of OPERATOR_VERSION, and then fields of our own.
struct Operator {
  uint32_t version;
  Function CreateKernel;
  const char* (*GetName)(const Operator*);
  const char* (*GetExecutionProviderType)(const Operator*);
  int (*GetInputType)(const Operator*, size_t);
  size_t (*GetInputTypeCount)(const Operator*);
  int (*GetOutputType)(const Operator*, size_t);
  size_t (*GetOutputTypeCount)(const Operator*);
  Function KernelCompute;
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const Operator*, size_t);
  int (*GetOutputCharacteristic)(const Operator*, size_t);
  int (*GetInputMemoryType)(const Operator*, size_t);
  Function for_variadic_operands[4];
  Status* (*CreateKernelV2)(const Operator*, const void*, const void*, const void**);
  Status* (*KernelComputeV2)(void*, Context*);
  Function for_later_versions[16];

  const char* name;
  size_t input_count;
  void (*run)(Call*, const Tensor*);
};

struct Call {
  Context* context;
  Status* failure;
};

static bool succeeds(Call* call, Status* status) { return !(call->failure = status); }

void fail(Call* call, const char* message) { call->failure = CreateStatus(FAILURE, message); }

float* allocate_output(Call* call, size_t rank, const int64_t* shape) {
  Value* output;
  float* values;
  if (!succeeds(call, KernelContext_GetOutput(call->context, 0, shape, rank, &output)) ||
      !succeeds(call, GetTensorMutableData(output, &values))) {
    return NULL;
  }
  for (size_t axis = 0; axis < rank; axis++) {
    if (!shape[axis]) return NULL;
  }
  return values;
}

void run_tasks(Call* call, void (*task)(void*, size_t), void* work, int64_t count) {
  call->failure = KernelContext_ParallelFor(call->context, task, (size_t)count, 0, work);
}

static bool read_input(Call* call, size_t position, Tensor* tensor) {
  Value* input;
  int type;
  return succeeds(call, KernelContext_GetInput(call->context, position, &input)) &&
         succeeds(call, GetTensorMutableData(input, (float**)&tensor->values)) &&
         succeeds(call, GetTensorElementTypeAndShapeDataReference(input, &type, &tensor->shape,
                                                                  &tensor->rank));
}

static Status* compute(void* kernel, Context* context) {
  const Operator* self = kernel;
  Call call = {.context = context};
  Tensor inputs[MAX_INPUTS];
  for (size_t position = 0; position < self->input_count; position++) {
    if (!read_input(&call, position, &inputs[position])) return call.failure;
  }
  self->run(&call, inputs);
  return call.failure;
}

// A kernel has no state, so its operator stands for it.
static Status* create(const Operator* self, const void* table, const void* node,
                      const void** kernel) {
  *kernel = self;
  return NULL;
}

static void destroy(void* kernel) {}
static const char* name_of(const Operator* self) { return self->name; }
static const char* on_cpu(const Operator* self) { return "CPUExecutionProvider"; }
static size_t input_count_of(const Operator* self) { return self->input_count; }
static size_t one_output(const Operator* self) { return 1; }
static int float_type(const Operator* self, size_t position) { return FLOAT_TYPE; }
static int is_required(const Operator* self, size_t position) { return 0; }
static int default_memory(const Operator* self, size_t position) { return 0; }

#define OPERATOR(its_name, its_input_count, function) \
  {.version = OPERATOR_VERSION,                       \
   .GetName = name_of,                                \
   .GetExecutionProviderType = on_cpu,                \
   .GetInputType = float_type,                        \
   .GetInputTypeCount = input_count_of,               \
   .GetOutputType = float_type,                       \
   .GetOutputTypeCount = one_output,                  \
   .KernelDestroy = destroy,                          \
   .GetInputCharacteristic = is_required,             \
   .GetOutputCharacteristic = is_required,            \
   .GetInputMemoryType = default_memory,              \
   .CreateKernelV2 = create,                          \
   .KernelComputeV2 = compute,                        \
   .name = its_name,                                  \
   .input_count = its_input_count,                    \
   .run = function}

static const Operator operators[] = {
    OPERATOR("Attention", 5, attention),
    OPERATOR("LayerNorm", 5, layer_norm),
    OPERATOR("Linear", 5, linear),
    OPERATOR("LinearGelu", 5, linear_gelu),
};

// onnxruntime calls this for each session. The domain's few bytes must outlive that, and are kept.
__attribute__((visibility("default"))) Status* RegisterCustomOps(
    Options* options, const Function* (*const* get_api)(uint32_t)) {
  api = (*get_api)(API_VERSION);
  Domain* domain;
  Status* failure = CreateCustomOpDomain("modelet", &domain);
  for (size_t at = 0; !failure && at < sizeof operators / sizeof *operators; at++) {
    failure = CustomOpDomain_Add(domain, &operators[at]);
  }
  return failure ? failure : AddCustomOpDomain(options, domain);
}
