// What ONNX Runtime loads: a factory that offers the CPU as a device, and makes a provider for each session.
// The device has no memory of its own, so ONNX Runtime hands over its tensors with no copy.
#include "claim.h"
#include "region.h"

#include <stdlib.h>
#include <string.h>

#define NAME "JitfuseExecutionProvider"
#define OPTION_PREFIX "ep.jitfuseexecutionprovider." // under which a session keeps this provider's options

// ---- The provider

typedef struct {
    OrtEp ep; // first, so that it converts back
    const OrtLogger *logger;
    jit_options *options;
    bool has_compiled;
} Provider;

static const char *provider_name(const OrtEp *ep) { return (void)ep, NAME; }

// ONNX Runtime asks about each body of an If or a Loop, and again after it has expanded functions. But it numbers the
// regions of every answer from 0, and fails on a repeated number. So only one answer claims any: the main graph's.
static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
    const Provider *provider = (Provider *)ep;
    const OrtNode *parent = NULL;
    OrtStatus *status = ort->Graph_GetParentNode(graph, &parent);
    return status || parent || provider->has_compiled ? status : claim_nodes(graph, support, provider->logger);
}

static void release_regions(OrtEp *ep, OrtNodeComputeInfo **regions, size_t count) {
    (void)ep;
    for (size_t i = 0; i < count; i++) {
        region_destroy(regions[i]);
        regions[i] = NULL;
    }
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **regions, OrtNode **context_nodes) {
    (void)context_nodes;
    Provider *provider = (Provider *)ep;
    provider->has_compiled = true;
    OrtStatus *status = NULL;
    for (size_t i = 0; i < count; i++) {
        regions[i] = NULL;
        if (!status) status = region_compile(graphs[i], fused[i], provider->options, &regions[i]);
    }
    if (status) release_regions(ep, regions, count);
    return status;
}

static void release_pairs(void *pairs) { ort->ReleaseKeyValuePairs(pairs); }

static void configure(Scope *scope, jit_options *options, const OrtSessionOptions *session) {
    OrtKeyValuePairs *entries = NULL;
    ORT(GetSessionOptionsConfigEntries, session, &entries);
    scope_own(scope, release_pairs, entries);
    const char *const *keys = NULL, *const *values = NULL;
    size_t count = 0;
    ort->GetKeyValuePairs(entries, &keys, &values, &count);
    jit_error error;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(keys[i], OPTION_PREFIX, strlen(OPTION_PREFIX)) != 0) continue;
        const char *name = keys[i] + strlen(OPTION_PREFIX);
        if (!strcmp(name, "threads") || !strcmp(name, "outputs"))
            scope_fail(scope, ORT_INVALID_ARGUMENT, "option %s is the session's to choose", name);
        check_jit(scope, jit_options_set(options, name, values[i], &error), &error);
    }
    const jit_threads threads = intra_op_threads();
    check_jit(scope, jit_options_set_threads(options, &threads, &error), &error);
}

static OrtStatus *read_options(jit_options *options, const OrtSessionOptions *session) {
    RETURN_SCOPED(configure(scope, options, session));
}

static void release_provider(OrtEpFactory *factory, OrtEp *ep) {
    (void)factory;
    if (ep) jit_options_destroy(((Provider *)ep)->options);
    free(ep);
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **ep) {
    (void)devices, (void)metadata, (void)device_count;
    Provider *provider = malloc(sizeof *provider);
    if (!provider) return ort->CreateStatus(ORT_FAIL, "jitfuse: out of memory");
    *provider = (Provider){{.ort_version_supported = API_VERSION,
                            .GetName = provider_name,
                            .GetCapability = get_capability,
                            .Compile = compile,
                            .ReleaseNodeComputeInfos = release_regions},
                           .logger = logger,
                           .options = jit_options_create()};
    OrtStatus *status = read_options(provider->options, session);
    if (status) release_provider(factory, &provider->ep);
    *ep = status ? NULL : &provider->ep;
    return status;
}

// ---- The factory

static const char *factory_name(const OrtEpFactory *factory) { return (void)factory, NAME; }
static const char *vendor(const OrtEpFactory *factory) { return (void)factory, "jitfuse"; }
static uint32_t vendor_id(const OrtEpFactory *factory) { return (void)factory, 0; }
static const char *version(const OrtEpFactory *factory) { return (void)factory, jit_version(); }
static bool is_stream_aware(const OrtEpFactory *factory) { return (void)factory, false; }

static OrtStatus *no_data_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer) {
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static OrtStatus *offer_the_cpu(OrtEpFactory *factory, const OrtHardwareDevice *const *devices, size_t device_count,
                                OrtEpDevice **offered, size_t room, size_t *offered_count) {
    *offered_count = 0;
    for (size_t i = 0; room && i < device_count; i++) {
        if (ort->HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU) continue;
        OrtStatus *status = ort->GetEpApi()->CreateEpDevice(factory, devices[i], NULL, NULL, offered);
        *offered_count = !status;
        return status;
    }
    return NULL;
}

JIT_API OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base, const OrtLogger *logger,
                                     OrtEpFactory **factories, size_t room, size_t *count);
JIT_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t room, size_t *count) {
    static OrtEpFactory factory = {.ort_version_supported = API_VERSION,
                                   .GetName = factory_name,
                                   .GetVendor = vendor,
                                   .GetVendorId = vendor_id,
                                   .GetVersion = version,
                                   .GetSupportedDevices = offer_the_cpu,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .CreateDataTransfer = no_data_transfer,
                                   .IsStreamAware = is_stream_aware};
    (void)registered_name, (void)logger;
    ort = base->GetApi(API_VERSION);
    if (!ort) return base->GetApi(1)->CreateStatus(ORT_FAIL, "jitfuse needs ONNX Runtime 1.23.1 or later");
    *count = room ? 1 : 0;
    if (room) factories[0] = &factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) { return (void)factory, NULL; }
