const DLDevice kDevice = {kDLCUDA, 0};

// A TVM that was built without CUDA gets it from the libraries in this folder.
Module LoadLibrary() {
  bool has_driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL);
  if (!tvm::runtime::Registry::Get("device_api.cuda")) {
    for (const std::string& name : std::initializer_list<std::string>{@runtime@}) {
      if (!dlopen(("./" + name).c_str(), RTLD_LAZY)) throw std::runtime_error(dlerror());
    }
  }
  Module library = Module::LoadFromFile("./library.so");
  tvm::runtime::TVMRetValue exists;
  tvm::runtime::DeviceAPI::Get(kDevice)->GetAttr(kDevice, tvm::runtime::kExist, &exists);
  if (!has_driver || !static_cast<int>(exists)) {
    throw std::runtime_error("the library loads, but there is no usable NVIDIA GPU and driver");
  }
  return library;
}
