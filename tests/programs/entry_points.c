// entry_points ROUTE ENTRY: takes 64 MiB at a time through one of the driver's entry points until
// it is refused or has 3 GiB, gives all of it back, and does the same with plain memory. Prints
// how many pieces it got each time. Built with -DLINKED, it calls the driver's symbols directly.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { k_most = 48, k_piece = 64 << 20 };

static const char* g_route;

#ifdef LINKED
#define AT(version, symbol) symbol
#else
#define AT(version, symbol) ((__typeof__(&(symbol)))look_up(#symbol, version))

static void* look_up(const char* symbol, int version) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (strcmp(g_route, "dlsym") == 0) {
    return dlsym(driver, symbol);
  }
  char name[64];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(symbol, "_"), symbol);
  const int flags =
      strstr(symbol, "_ptsz") != NULL ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
  void* function = NULL;
  __typeof__(&cuGetProcAddress) first = dlsym(driver, "cuGetProcAddress");
  if (strcmp(g_route, "proc_address_v1") == 0) {
    first(name, &function, version, flags);
  } else {
    // As the runtime does: the look-up function is itself looked up.
    __typeof__(&cuGetProcAddress_v2) second = dlsym(driver, "cuGetProcAddress_v2");
    second("cuGetProcAddress", (void**)&second, 12000, 0, NULL);
    second(name, &function, version, flags, NULL);
  }
  return function;
}
#endif

#define MUST(call) must(call, #call)
static void must(CUresult status, const char* call) {
  if (status != CUDA_SUCCESS) {
    fprintf(stderr, "error %d from %s\n", status, call);
    exit(1);
  }
}

typedef struct {
  CUdeviceptr address;
  void* handle;
  CUmemGenericAllocationHandle physical;
} Piece;

static const char* g_entry;
static CUstream g_stream;
static CUcontext g_primary;
static const CUmemLocation k_device = {.type = CU_MEM_LOCATION_TYPE_DEVICE};

static int is(const char* entry) {
  return strcmp(g_entry, entry) == 0;
}

static CUmemPoolProps pool_properties(void) {
  return (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = k_device};
}

static CUresult take_plain(Piece* piece) {
  size_t pitch = 0;
  if (is("pitched")) {  // padding doubles it
    return AT(3020, cuMemAllocPitch_v2)(&piece->address, &pitch, 256, k_piece / 512, 4);
  }
  if (is("managed")) {
    return AT(6000, cuMemAllocManaged)(&piece->address, k_piece, CU_MEM_ATTACH_GLOBAL);
  }
  return AT(3020, cuMemAlloc_v2)(&piece->address, k_piece - 4096);
}

static void give_plain(Piece* piece) {
  MUST(AT(3020, cuMemFree_v2)(piece->address));
}

// Never freed one by one: a reset of the context ends them.
static CUresult take_small(Piece* piece) {
  CUresult status = CUDA_SUCCESS;
  for (int i = 0; i < k_piece / 65536 && status == CUDA_SUCCESS; ++i) {
    status = AT(3020, cuMemAlloc_v2)(&piece->address, 40000);
  }
  return status;
}

static void give_by_reset(Piece* piece) {
  (void)piece;
  MUST(AT(11000, cuDevicePrimaryCtxReset_v2)(0));
  MUST(AT(7000, cuDevicePrimaryCtxRetain)(&g_primary, 0));
}

static CUresult take_array(Piece* piece) {
  const CUDA_ARRAY_DESCRIPTOR flat = {2048, 2048, CU_AD_FORMAT_FLOAT, 4};
  const CUDA_ARRAY3D_DESCRIPTOR deep = {1024, 1024, 32, CU_AD_FORMAT_HALF, 1, 0};
  const CUDA_ARRAY3D_DESCRIPTOR levels = {4096, 3264, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, 0};
  if (is("mipmap")) {
    return AT(5000, cuMipmappedArrayCreate)((CUmipmappedArray*)&piece->handle, &levels, 2);
  }
  return is("array") ? AT(3020, cuArrayCreate_v2)((CUarray*)&piece->handle, &flat)
                     : AT(3020, cuArray3DCreate_v2)((CUarray*)&piece->handle, &deep);
}

static void give_array(Piece* piece) {
  MUST(is("mipmap") ? AT(5000, cuMipmappedArrayDestroy)(piece->handle)
                    : AT(2000, cuArrayDestroy)(piece->handle));
}

// The pool keeps all that is freed, so the plain memory afterwards needs it to be trimmed.
static CUresult take_async(Piece* piece) {
  CUmemoryPool pool = NULL;
  cuuint64_t everything = ~0ULL;
  MUST(AT(11020, cuDeviceGetDefaultMemPool)(&pool, 0));
  MUST(AT(11020, cuMemPoolSetAttribute)(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &everything));
  return is("async") ? AT(11020, cuMemAllocAsync)(&piece->address, k_piece, g_stream)
                     : AT(11020, cuMemAllocAsync_ptsz)(&piece->address, k_piece, NULL);
}

static void give_async(Piece* piece) {
  MUST(is("async") ? AT(11020, cuMemFreeAsync)(piece->address, g_stream)
                   : AT(11020, cuMemFreeAsync_ptsz)(piece->address, NULL));
}

// A pool for each piece, destroyed while it still holds that piece.
static CUresult take_pooled(Piece* piece) {
  const CUmemPoolProps properties = pool_properties();
  CUmemoryPool pool = NULL;
  MUST(AT(11020, cuMemPoolCreate)(&pool, &properties));
  const CUresult status =
      is("pool") ? AT(11020, cuMemAllocFromPoolAsync)(&piece->address, k_piece, pool, NULL)
                 : AT(11020, cuMemAllocFromPoolAsync_ptsz)(&piece->address, k_piece, pool, NULL);
  MUST(AT(11020, cuMemPoolDestroy)(pool));
  return status;
}

// Its graph is never handed out, so nothing of it may stay counted.
static void spoil_a_capture(void) {
  CUdeviceptr address = 0;
  CUgraph graph = NULL;
  MUST(AT(10010, cuStreamBeginCapture_v2)(g_stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  AT(11020, cuMemAllocAsync)(&address, k_piece, g_stream);
  AT(2000, cuStreamSynchronize)(g_stream);
  MUST(AT(10000, cuStreamEndCapture)(g_stream, &graph) ^ CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static CUresult add_allocation_node(CUgraph* graph, Piece* piece) {
  CUgraphNode node = NULL;
  if (is("capture")) {
    spoil_a_capture();
    MUST(AT(10010, cuStreamBeginCapture_v2)(g_stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUresult status = AT(11020, cuMemAllocAsync)(&piece->address, k_piece, g_stream);
    if (status == CUDA_SUCCESS) {  // the second takes the place of the first
      MUST(AT(11020, cuMemFreeAsync)(piece->address, g_stream));
      status = AT(11020, cuMemAllocAsync)(&piece->address, k_piece, g_stream);
    }
    MUST(AT(10000, cuStreamEndCapture)(g_stream, graph));
    return status;
  }
  MUST(AT(10000, cuGraphCreate)(graph, 0));
  CUgraphNodeParams parameters = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC,
                                  .alloc = {.poolProps = pool_properties(), .bytesize = k_piece}};
  const CUresult status =
      is("graph_node") ? AT(12020, cuGraphAddNode)(&node, *graph, NULL, 0, &parameters)
      : is("graph_node_v2")
          ? AT(12030, cuGraphAddNode_v2)(&node, *graph, NULL, NULL, 0, &parameters)
          : AT(11040, cuGraphAddMemAllocNode)(&node, *graph, NULL, 0,
                                              (CUDA_MEM_ALLOC_NODE_PARAMS*)&parameters.alloc);
  piece->address = parameters.alloc.dptr;
  return status;
}

// Launched only after the graph is destroyed; the allocation then outlives the instance too.
static CUresult take_graph(Piece* piece) {
  CUgraph graph = NULL;
  CUgraphExec instance = NULL;
  const CUresult status = add_allocation_node(&graph, piece);
  if (status == CUDA_SUCCESS) {
    MUST(AT(11040, cuGraphInstantiateWithFlags)(&instance, graph, 0));
  }
  MUST(AT(10000, cuGraphDestroy)(graph));
  if (status == CUDA_SUCCESS) {
    MUST(AT(10000, cuGraphLaunch)(instance, g_stream));
    MUST(AT(10000, cuGraphExecDestroy)(instance));
  }
  return status;
}

// Released at once, so that only the mapping keeps it.
static CUresult take_mapped(Piece* piece) {
  const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = k_device};
  const CUresult status = AT(10020, cuMemCreate)(&piece->physical, k_piece, &properties, 0);
  if (status == CUDA_SUCCESS) {
    MUST(AT(10020, cuMemAddressReserve)(&piece->address, k_piece, 0, 0, 0));
    MUST(AT(10020, cuMemMap)(piece->address, k_piece, 0, piece->physical, 0));
    MUST(AT(10020, cuMemRelease)(piece->physical));
  }
  if (status == CUDA_SUCCESS && is("retained")) {  // and now only a new handle does
    MUST(AT(11000, cuMemRetainAllocationHandle)(&piece->physical, (char*)piece->address + 4096));
    MUST(AT(10020, cuMemUnmap)(piece->address, k_piece));
  }
  return status;
}

static void give_mapped(Piece* piece) {
  MUST(is("retained") ? AT(10020, cuMemRelease)(piece->physical)
                      : AT(10020, cuMemUnmap)(piece->address, k_piece));
}

static CUresult take_context(Piece* piece) {
  CUcontext* context = (CUcontext*)&piece->handle;
  return is("context") || is("detached") ? AT(3020, cuCtxCreate_v2)(context, 0, 0)
         : is("context_v3")              ? AT(11040, cuCtxCreate_v3)(context, NULL, 0, 0, 0)
                                         : AT(12050, cuCtxCreate_v4)(context, NULL, 0, 0);
}

static void give_context(Piece* piece) {
  if (!is("detached")) {
    MUST(AT(4000, cuCtxDestroy_v2)(piece->handle));
    return;
  }
  MUST(AT(4000, cuCtxSetCurrent)(piece->handle));
  MUST(AT(2000, cuCtxAttach)((CUcontext*)&piece->handle, 0));
  MUST(AT(2000, cuCtxDetach)(piece->handle));
  MUST(AT(2000, cuCtxDetach)(piece->handle));
}

static const struct {
  const char* entries;
  CUresult (*take)(Piece*);
  void (*give)(Piece*);
} k_kinds[] = {
    {" plain pitched managed ", take_plain, give_plain},
    {" small ", take_small, give_by_reset},
    {" array array_3d mipmap ", take_array, give_array},
    {" async async_ptsz ", take_async, give_async},
    {" pool pool_ptsz ", take_pooled, give_plain},
    {" graph graph_node graph_node_v2 capture ", take_graph, give_plain},
    {" mapped retained ", take_mapped, give_mapped},
    {" context context_v3 context_v4 detached ", take_context, give_context},
};

static int fill_and_empty(const char* entry) {
  g_entry = entry;
  char word[32];
  snprintf(word, sizeof word, " %s ", entry);
  int kind = 0;
  while (strstr(k_kinds[kind].entries, word) == NULL) {
    ++kind;
  }
  MUST(AT(4000, cuCtxSetCurrent)(g_primary));
  MUST(AT(2000, cuStreamCreate)(&g_stream, CU_STREAM_NON_BLOCKING));
  Piece pieces[k_most];
  int count = 0;
  CUresult status = CUDA_SUCCESS;
  while (count < k_most && (status = k_kinds[kind].take(&pieces[count])) == CUDA_SUCCESS) {
    ++count;
  }
  MUST(status == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : status);
  for (int i = 0; i < count; ++i) {
    k_kinds[kind].give(&pieces[i]);
  }
  return count;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    return 2;
  }
  g_route = argv[1];
  MUST(AT(2000, cuInit)(0));
  MUST(AT(7000, cuDevicePrimaryCtxRetain)(&g_primary, 0));
  printf("%d\n", fill_and_empty(argv[2]));
  printf("%d\n", fill_and_empty("plain"));
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  size_t device_bytes = 0;
  MUST(AT(3020, cuMemGetInfo_v2)(&free_bytes, &total_bytes));
  MUST(AT(3020, cuDeviceTotalMem_v2)(&device_bytes, 0));
  printf("%zu %zu %zu\n", free_bytes >> 20, total_bytes >> 20, device_bytes >> 20);
  return 0;
}
