const DLDevice kDevice = {kDLCPU, 0};

Module LoadLibrary() { return Module::LoadFromFile("./library.so"); }
