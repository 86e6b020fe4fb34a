#include <Python.h>

#include <stdexcept>

#include "operations.h"

namespace {

template <void (*operation)(Floats&)>
PyObject* apply(PyObject*, PyObject* numbers) {
  PyObject* list = PySequence_List(numbers);
  if (!list) return nullptr;
  Floats values;
  for (Py_ssize_t i = 0; i < PyList_Size(list) && !PyErr_Occurred(); ++i) {
    values.push_back(PyFloat_AsDouble(PyList_GetItem(list, i)));
  }
  try {
    if (!PyErr_Occurred()) operation(values);
  } catch (const std::runtime_error& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  for (size_t i = 0; i < values.size() && !PyErr_Occurred(); ++i) {
    PyList_SetItem(list, i, PyFloat_FromDouble(values[i]));
  }
  if (PyErr_Occurred()) Py_CLEAR(list);
  return list;
}

PyObject* count_devices(PyObject*, PyObject*) { return PyLong_FromLong(device_count()); }

PyMethodDef methods[] = {
    {"device_count", count_devices, METH_NOARGS, "Returns the number of usable GPUs."},
    {"prefix_sum", apply<prefix_sum>, METH_O, "Returns the running totals."},
    {"relu", apply<relu>, METH_O, "Returns the numbers, with 0 for each negative one."},
    {"sigmoid", apply<sigmoid>, METH_O, "Returns the logistic function of each number."},
    {"square", apply<square>, METH_O, "Returns the square of each number."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit__native() { return PyModule_Create(&definition); }
