#include "tests/scenarios/driver.h"

#include <map>

asm(".pushsection .rodata\n.balign 8\nkernels_fatbin: .incbin \"" KERNELS_FATBIN "\"\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char kernels_fatbin;

namespace scenario {

CUcontext open_device(int ordinal) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, ordinal));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  return context;
}

CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, bytes));
  return address;
}

CUdeviceptr map_pages(CUdeviceptr address, size_t bytes) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle physical = 0;
  CHECK(cuMemCreate(&physical, bytes, &properties, 0));
  CHECK(cuMemMap(address, bytes, 0, physical, 0));
  CHECK(cuMemSetAccess(address, bytes, &access, 1));
  return address;
}

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  CHECK(cuMemGetInfo(&free, &total));
  return free;
}

CUstream create_stream(unsigned flags) {
  CUstream stream = nullptr;
  CHECK(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent create_event(unsigned flags) {
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, flags));
  return event;
}

const void* kernels_image() { return &kernels_fatbin; }

std::string mangled(const std::string& name) {
  const std::map<std::string, std::string> parameters = {
      {"empty", "v"},       {"fill", "Pfi"}, {"scatter", "Pfm"},       {"load_wide", "PKcP6float4"},
      {"lookup", "j"},      {"halt", "v"},   {"wait_for_flag", "PVi"}, {"raise_flag", "PVi"},
      {"bounded", "Pf"},    {"tile", "Pf"},  {"static_tile", "Pf"},    {"register_hog", "Pf"},
      {"deep_stack", "Pfi"}};
  return "_Z" + std::to_string(name.size()) + name + parameters.at(name);
}

CUfunction kernel(const std::string& name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CHECK(cuModuleLoadData(&module, kernels_image()));
  CHECK(cuModuleGetFunction(&function, module, mangled(name).c_str()));
  return function;
}

std::string ptx(const std::string& version, const std::string& target, const std::string& body) {
  return ".version " + version + "\n.target " + target +
         "\n.address_size 64\n.visible .entry step()\n{\n.reg .u32 a, b, c;\n" + body + "\nret;\n}\n";
}

}  // namespace scenario
