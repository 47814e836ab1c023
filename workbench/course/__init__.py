"""What the course's notebooks use."""

from workbench.course.feedback import Feedback, grade, has_gpu, reveal

__all__ = ["Feedback", "grade", "has_gpu", "reveal"]
